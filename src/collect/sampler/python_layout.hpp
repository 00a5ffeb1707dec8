// Where CPython keeps what a stack is made of, on 64-bit Linux. These are offsetof() in each
// version's own headers.
#pragma once

#include <array>
#include <cstdint>

namespace trainprof::sampler {

struct PythonLayout {
  static constexpr int none = -1;

  std::uint32_t minor;
  // In _PyRuntime, and in the interpreter. From 3.13 a patch release may move these, and they are
  // the places in _PyRuntime where their offsets are stored.
  int newest_interpreter;  // the main one follows
  int newest_thread;

  int thread_id;  // from 3.11, the kernel's id follows
  int thread_frame;
  int cframe_frame;  // if `thread_frame` leads to a _PyCFrame

  int frame_previous;
  int frame_code;
  int frame_globals;
  int frame_instruction;  // an index before 3.11, and then an address
  int frame_owner;
  int frame_bytes;  // that hold all of these

  int code_first_line;
  int code_file;  // the function's name follows
  int code_lines;
  int code_instructions;

  int ascii_text;
  int compact_text;
};

inline constexpr std::array python_layouts{
    PythonLayout{9, 32, 8, 176, 24, -1, 24, 32, 48, 104, -1, 108, 40, 104, 120, -1, 48, 72},
    PythonLayout{10, 32, 8, 176, 24, -1, 24, 32, 48, 96, -1, 100, 40, 104, 120, -1, 48, 72},
    PythonLayout{11, 40, 16, 152, 56, 8, 48, 32, 8, 56, 69, 70, 72, 112, 136, 184, 48, 72},
    PythonLayout{12, 40, 72, 136, 56, 0, 8, 0, 24, 56, 70, 71, 68, 112, 136, 192, 40, 56},
    PythonLayout{13, 40, 72, 152, 72, -1, 8, 0, 24, 56, 70, 71, 68, 112, 136, 200, 40, 56},
    PythonLayout{14, 40, 72, 152, 72, -1, 8, 0, 24, 56, 74, 75, 68, 112, 136, 208, 40, 56},
    PythonLayout{15, 40, 72, 176, 72, -1, 8, 0, 24, 56, 74, 75, 68, 112, 136, 208, 40, 56},
};

// The same in all of them.
inline constexpr int runtime_is_free_threaded = 16;  // from 3.13
inline constexpr int object_type = 8;
inline constexpr int object_size = 16;
inline constexpr int type_name = 24;
inline constexpr int bytes_data = 32;
inline constexpr int string_state = 32;
inline constexpr int thread_next = 8;
inline constexpr int owned_by_thread = 0;
inline constexpr int first_internal_owner = 3;  // of a frame that only marks an entry from C
inline constexpr int gil_bytes = 208;           // its holder comes before its futexes

// Before 3.11 a thread's id in the kernel is only in glibc's struct pthread.
#ifdef __aarch64__
inline constexpr int pthread_tid = 0xd0;
#else
inline constexpr int pthread_tid = 0x2d0;
#endif

}  // namespace trainprof::sampler
