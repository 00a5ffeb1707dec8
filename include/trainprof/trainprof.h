/* The C API of trainprof. Header only: under `trainprof run` it loads the probe when the program
 * starts; anywhere else every call does nothing. Link with -ldl before glibc 2.34.
 *
 * Every function may be called from any thread, and keeps errno. None blocks, except to let nsys
 * start a capture. Names are copied.
 */
#ifndef TRAINPROF_TRAINPROF_H
#define TRAINPROF_TRAINPROF_H

/* NOLINTBEGIN(modernize-*,performance-enum-size): this file is C. */
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/auxv.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Time in none of these phases is reported as `other`. */
typedef enum trainprof_phase {
  TRAINPROF_DATA = 0,
  TRAINPROF_FORWARD = 1,
  TRAINPROF_BACKWARD = 2,
  TRAINPROF_OPTIMIZER = 3,
  TRAINPROF_COMM_WAIT = 4,
  TRAINPROF_EVAL = 5,
  TRAINPROF_GENERATE = 6,
  TRAINPROF_CHECKPOINT = 7,
  TRAINPROF_COMPILE = 8
} trainprof_phase;

typedef enum trainprof_call_state {
  TRAINPROF_CALL_PENDING = 0, /* the thread has gone on without its result */
  TRAINPROF_CALL_AWAITED = 1,
  TRAINPROF_CALL_DONE = 2,
  TRAINPROF_CALL_FAILED = 3
} trainprof_call_state;

typedef enum trainprof_evaluation {
  TRAINPROF_EVALUATION_MAY_BEGIN = 0,
  TRAINPROF_EVALUATION_HAS_BEGUN = 1, /* at the last MAY_BEGIN, or later with the current step */
  TRAINPROF_EVALUATION_ENDS = 2,
  TRAINPROF_EVALUATION_IS_GENERATION = 3, /* as HAS_BEGUN, also for one that is under way */
  TRAINPROF_EVALUATION_WAS_NONE = 4       /* withdraws those that have ended before any training */
} trainprof_evaluation;

typedef enum trainprof_batch_event {
  TRAINPROF_BATCH_ENDS = 0,
  TRAINPROF_BATCH_HAS_ENDED = 1, /* where the last phase did */
  TRAINPROF_BATCH_OPTIMIZER_MADE = 2,
  TRAINPROF_BATCH_JOB_FINISHED = 3 /* without failing */
} trainprof_batch_event;

typedef struct trainprof_timer {
  const char* name;
  int64_t begin_ns;
} trainprof_timer;

typedef struct trainprof_cuda_timer {
  const char* name;
  void* stream;
  uint64_t ticket;
} trainprof_cuda_timer;

typedef struct trainprof_update {
  uint64_t optimizer_id;
  uint64_t part_id;
  int group_count;
} trainprof_update;

/* The part of a training step that a CUDA graph holds. */
typedef struct trainprof_graph {
  int phase; /* the trainprof_phase that a replay counts as, or -1 */
  int update_count;
  trainprof_update updates[8];
  uint64_t input_tokens;
  int step_source; /* 0, unless the job itself ended a step in it */
  uint64_t step_tokens;
  int iterations; /* the steps that it would be without a graph */
} trainprof_graph;

/* What the probe exports. Entries are only ever appended, and TRAINPROF_API_VERSION then grows. */
#define TRAINPROF_API_VERSION 5
typedef struct trainprof_api {
  void (*step)(uint64_t tokens);
  void (*phase_begin)(int phase);
  void (*phase_end)(void);
  void (*range_push)(const char* name);
  void (*range_pop)(void);
  void (*mark)(const char* name);
  int64_t (*now_ns)(void);
  int64_t (*timer)(const char* name, int64_t begin_ns); /* returns when it ended */
  void (*counter)(const char* name, double value);
  void (*set_rank)(int rank, int world_size);
  void (*start_capture)(void);
  void (*stop_capture)(void);

  /* For framework hooks, such as trainprof's own for PyTorch. */

  /* Ends a TRAINPROF_OPTIMIZER phase whose update was applied; automatic steps come from these. */
  void (*update_end)(uint64_t optimizer_id);
  /* The process has begun to shut down, which decides who is named as the first to die. */
  void (*leaving)(void);
  /* A sentence for the report's notes. */
  void (*note)(const char* text);

  /* For driving torch.profiler. */

  /* The step that is under way, from 1. It grows when a step ends. */
  uint64_t (*current_step)(void);
  /* The number of the torch capture that this rank is to be in during the current step, or 0. Ask
   * when a step has ended, and before the first. */
  int (*torch_capture)(void);
  /* Tells that the rank is done with that capture. `events` is negative if it saved no file. */
  void (*capture_saved)(int capture, int64_t events, int is_complete);
  /* As in the report; negative if unknown. Known once torch_capture has returned a capture. */
  int (*rank)(void);
  int (*world_size)(void);

  /* Version 2. */

  void (*use_stream)(void* stream);
  uint64_t (*cuda_timer_start)(void* stream);
  void (*cuda_timer_stop)(const char* name, void* stream, uint64_t ticket);

  /* For framework hooks again. */

  /* A CUDA timer that the caller has read itself, and had started at `begin_ns`. */
  void (*cuda_timed)(const char* name, int64_t begin_ns, int64_t duration_ns);
  /* A value of one of the gauges of docs/reference/recording-format.md. */
  void (*reading)(int gauge, double value);
  /* Something that holds for the whole rank, such as its layout. A key's latest value counts. */
  void (*fact)(const char* key, const char* value);
  /* Adds to the tokens of the step under way, unless its own call names them. */
  void (*input_tokens)(uint64_t tokens);
  /* Another profiler is about to use CUPTI. Returns once trainprof has let go of it, for good. */
  void (*yield_cupti)(const char* to_whom);

  /* Version 3. */

  /* Returns the time, and shows the timer as running until `timer` is called with that name. */
  int64_t (*timer_begin)(const char* name);

  /* For framework hooks again: which calls to other ranks this one has made, for finding hangs. */

  /* Finds or adds a sequence of calls; negative if there is no room. `members` is like "0-6:2,9",
   * or null. `kind` is 0 for collectives, 1 for sends to the rank `peer`, 2 for receives. */
  int (*channel)(const char* group, const char* members, int kind, int peer, int is_on_device);
  /* Counts a call, and returns a ticket for it, or 0. */
  uint64_t (*call_enter)(int channel, const char* name);
  /* Tells the trainprof_call_state of the calling thread and that call. */
  void (*call_state)(uint64_t ticket, int state);
  /* Whether the process has recorded anything yet. Asking does not make it a rank. */
  int (*is_connected)(void);

  /* Version 4, for framework hooks. */

  /* Describes the calling thread's next update: `part_id` stands for the parameters that it
   * changes, and the optimizer has `group_count` parameter groups. */
  void (*update_part)(uint64_t part_id, int group_count);
  /* Until graph_end, the calling thread's work is only being captured: its updates, steps and
   * tokens do not count, and go into `graph`. Pairs may nest. */
  void (*graph_begin)(void);
  void (*graph_end)(trainprof_graph* graph);
  /* Counts what `graph` holds; its tokens only if `with_tokens`. */
  void (*graph_replayed)(const trainprof_graph* graph, int with_tokens);
  /* As use_stream, for a GPU that has a primary context, and need not be the current one. */
  void (*use_device_stream)(int device, void* stream);
  /* Begins TRAINPROF_COMM_WAIT. Waits of one `site` last about equally long. Unless one
   * `holds_host`, it is only queued on the stream, and the host's time in it is work. */
  void (*wait_begin)(uint32_t site, int holds_host);
  /* A cheaper pair for a wait that is only queued, and is no phase on the host. The second is due
   * only if the first returns 1. */
  int (*queued_wait_begin)(uint32_t site);
  void (*queued_wait_end)(void);
  /* Whether communication is under way that the stream has not yet been made to wait for. Tell of
   * its beginning before the launch. */
  void (*set_overlapped)(int is_overlapped);

  /* Version 5, for framework hooks. */

  /* Tells a trainprof_evaluation of the calling thread: a TRAINPROF_EVAL phase that is recognised
   * only once it is under way, and lies beneath all other phases. */
  void (*evaluation)(int change);
  /* Tells a trainprof_batch_event, for the steps of a job that applies no optimizer. Any other kind
   * of step overrides these. */
  void (*batch)(int event);
} trainprof_api;

/* Null unless the program runs under trainprof. Weak, so that a binary's files share one. */
/* NOLINTNEXTLINE(misc-definitions-in-headers) */
__attribute__((weak, visibility("hidden"))) const trainprof_api* trainprof_probe;

__attribute__((constructor(101))) static void trainprof_load_probe(void) {
  /* Not in a setuid program, nor in a static one, where a loaded library has no thread storage. */
  const int may_load = getauxval(AT_SECURE) == 0 && getauxval(AT_BASE) != 0;
  const char* path = may_load ? getenv("TRAINPROF_PROBE") : NULL;
  void* library = path ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
  void* symbol = library ? dlsym(library, "trainprof_get_api") : NULL;
  typedef const trainprof_api* (*trainprof_getter)(int version);
  trainprof_getter get_api =
      __extension__(trainprof_getter) symbol; /* POSIX allows this cast; ISO C does not. */
  if (get_api) trainprof_probe = get_api(TRAINPROF_API_VERSION);
}

/* Ends a step. `tokens` is how many this rank processed in it, or 0 if unknown. */
static inline void trainprof_step(uint64_t tokens) {
  if (trainprof_probe) trainprof_probe->step(tokens);
}

/* Phases nest, and count on the thread that ends the step. */
static inline void trainprof_phase_begin(trainprof_phase phase) {
  if (trainprof_probe) trainprof_probe->phase_begin(phase);
}

static inline void trainprof_phase_end(void) {
  if (trainprof_probe) trainprof_probe->phase_end();
}

/* Ranges and marks are stored while a capture is open, like NVTX's. */
static inline void trainprof_range_push(const char* name) {
  if (trainprof_probe) trainprof_probe->range_push(name);
}

static inline void trainprof_range_pop(void) {
  if (trainprof_probe) trainprof_probe->range_pop();
}

static inline void trainprof_mark(const char* name) {
  if (trainprof_probe) trainprof_probe->mark(name);
}

/* Timers and counters are always stored. `name` must live until the timer stops. */
static inline trainprof_timer trainprof_timer_start(const char* name) {
  trainprof_timer timer = {name, trainprof_probe ? trainprof_probe->timer_begin(name) : 0};
  return timer;
}

static inline void trainprof_timer_stop(trainprof_timer timer) {
  if (trainprof_probe) trainprof_probe->timer(timer.name, timer.begin_ns);
}

/* Measures the GPU's time between two places in a cudaStream_t, without waiting for it. */
static inline trainprof_cuda_timer trainprof_cuda_timer_start(const char* name, void* stream) {
  trainprof_cuda_timer timer = {name, stream,
                                trainprof_probe ? trainprof_probe->cuda_timer_start(stream) : 0};
  return timer;
}

static inline void trainprof_cuda_timer_stop(trainprof_cuda_timer timer) {
  if (trainprof_probe) trainprof_probe->cuda_timer_stop(timer.name, timer.stream, timer.ticket);
}

/* From now on, steps and phases are timed on this cudaStream_t, which must outlive them. */
static inline void trainprof_use_stream(void* stream) {
  if (trainprof_probe) trainprof_probe->use_stream(stream);
}

static inline void trainprof_counter(const char* name, double value) {
  if (trainprof_probe) trainprof_probe->counter(name, value);
}

/* A call in any one rank opens or closes a capture of the same whole steps on all chosen ranks. */
static inline void trainprof_start_capture(void) {
  if (trainprof_probe) trainprof_probe->start_capture();
}

static inline void trainprof_stop_capture(void) {
  if (trainprof_probe) trainprof_probe->stop_capture();
}

/* Names this process's rank, for programs whose launcher does not. */
static inline void trainprof_set_rank(int rank, int world_size) {
  if (trainprof_probe) trainprof_probe->set_rank(rank, world_size);
}

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*,performance-enum-size) */

#endif
