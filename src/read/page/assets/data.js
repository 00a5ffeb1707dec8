// The page's data, which page.cpp writes. Each of its jobs has:
//   report     the public JSON report, without the keys that have an entry for each rank
//   ranks      the figures of those entries as columns, named by their paths in the report
//   verdict    which findings to show, and in which words
//   time       where the time went, for time_bar.js
//   stacks     the stack samples, for sampled_stacks.js
//   about, coverage, totals, is_idle_waiting, and the series of the charts

import {
  formatBytes,
  formatCount,
  formatNumber,
  formatSeconds,
  formatShare,
  inUnit,
  inWords,
  isKnown,
} from './format.js';
import {indexes, largest} from './math.js';

const ARRAY_TYPES = {
  f32: Float32Array,
  u8: Uint8Array,
  u16: Uint16Array,
  u32: Uint32Array,
};

// Replaces each packed array within `value` with a typed array.
function unpack(value) {
  if (value === null || typeof value !== 'object') return value;
  if (typeof value.base64 === 'string' && Object.hasOwn(ARRAY_TYPES, value.type)) {
    const text = atob(value.base64);
    const bytes = new Uint8Array(text.length);
    for (let index = 0; index < text.length; ++index) bytes[index] = text.charCodeAt(index);
    return new ARRAY_TYPES[value.type](bytes.buffer);
  }
  if (Array.isArray(value)) return value.map(unpack);
  return Object.fromEntries(Object.entries(value).map(([key, each]) => [key, unpack(each)]));
}

export const PAGE = unpack(JSON.parse(document.getElementById('data').textContent));

// [key, label, colour's name], in the order in which they are stacked. Phases that few jobs have are
// here only if this one does.
export const PHASES = PAGE.phases
  .filter(phase => phase.is_shown)
  .map(({name, label}) => [name, label, `phase-${name}`]);
// Communication on the GPU has the colour of waiting.
export const WAIT_COLOUR = 'phase-comm_wait';

export function phaseLabel(key) {
  return PHASES.find(phase => phase[0] === key)?.[1] ?? inWords(key);
}

// The parts of a GPU's time: [column, label, colour's name].
export const GPU_PARTS = [
  ['gpu.compute_ns', 'compute', 'compute'],
  ['gpu_detail.exposed_memory_ns', 'copies', 'memory'],
  ['gpu.exposed_comm_ns', 'exposed communication', WAIT_COLOUR],
  ['gpu_detail.idle_host_ns', 'idle, waiting for the host', 'idle-host'],
  ['gpu_detail.idle_other_ns', 'idle', 'idle'],
];

// By report::Unit, in the order in which figures are offered. `scale` gives what `format` takes.
export const UNITS = {
  seconds: {format: formatSeconds},
  per_second: {format: formatNumber},
  nanoseconds: {format: formatSeconds, scale: 1e-9},
  mebibytes: {format: formatBytes, scale: 2 ** 20},
  celsius: {format: inUnit('°C')},
  megahertz: {format: inUnit('MHz')},
  watts: {format: inUnit('W')},
  share: {format: formatShare},
  count: {format: formatCount},
};

const CAUSED_WAIT = 'gpu_detail.matched_collectives.caused_wait_ns';
export const CAUSED_WAIT_NOTE =
  'A rank that arrives last may only pass on its own wait for another; its work tells whether it is slow.';

// The ranks that were recorded. A `place` is an index into them.
class Ranks {
  constructor({numbers, columns}) {
    this.numbers = Array.from(numbers);
    this.count = numbers.length;
    this.places = new Map(this.numbers.map((rank, place) => [rank, place]));
    this.columns = new Map(columns.map(column => [column.path, column]));
  }

  has(path) {
    return this.columns.has(path);
  }

  value(path, place) {
    const column = this.columns.get(path);
    return column ? column.values[place] * (UNITS[column.unit].scale ?? 1) : NaN;
  }

  values(path) {
    return indexes(this.count).map(place => this.value(path, place));
  }

  // A column of texts has each text once, and its values are indices into those.
  text(path, place) {
    const column = this.columns.get(path);
    return column?.texts[column.values[place]] ?? '';
  }

  texts(path) {
    return this.columns.get(path)?.texts.filter(Boolean) ?? [];
  }

  // The share of a GPU's span in one of GPU_PARTS. Without launches, idle time is not split.
  gpuShare(path, place) {
    const isUnsplit = path === 'gpu_detail.idle_other_ns' && !isKnown(this.value(path, place));
    return this.value(isUnsplit ? 'gpu.idle_ns' : path, place) / this.value('gpu.span_ns', place);
  }

  // Such as "stage 2"; empty if the layout is unknown.
  stage(place) {
    const stage = this.value('coordinates.pp', place);
    return isKnown(stage) ? `${this.text('module', place)} stage ${stage}`.trim() : '';
  }

  hasStages() {
    return new Set(indexes(this.count).map(place => this.stage(place))).size > 1;
  }

  title(rank) {
    const place = this.places.get(rank);
    const stage = largest(this.values('coordinates.pp')) > 0 && this.stage(place);
    const about = [this.text('hostname', place), stage].filter(Boolean).join(', ');
    return `Rank ${rank}${about && ` (${about})`}`;
  }

  placesOf(ranks) {
    return ranks.map(rank => this.places.get(rank)).filter(place => place !== undefined);
  }

  // The labelled columns and the GPU's shares that some rank has, each with format and at(place).
  figures() {
    const shares = GPU_PARTS.map(([path, label]) => ({
      label: `GPU ${label}, share`,
      unit: 'nanoseconds',
      format: formatShare,
      at: place => this.gpuShare(path, place),
    }));
    const labelled = [...this.columns.values()]
      .filter(column => column.label)
      .map(column => ({
        ...column,
        format: UNITS[column.unit].format,
        at: place => this.value(column.path, place),
        note: column.path === CAUSED_WAIT && CAUSED_WAIT_NOTE,
      }));
    const order = Object.keys(UNITS);
    return [...shares, ...labelled]
      .filter(figure => indexes(this.count).some(place => figure.at(place) > 0))
      .sort((a, b) => order.indexOf(a.unit) - order.indexOf(b.unit));
  }
}

// Nothing for a finding that has neither a hotspot nor a graph.
function linesOf({stacks}, index) {
  const lines = stacks?.findings[index];
  return lines && (lines.hotspots.length > 0 || isKnown(lines.graph)) ? lines : null;
}

// One job, or the two of a diff. `findings` are those of the report that the verdict shows.
export const JOBS = PAGE.jobs.map(job => ({
  ...job,
  ranks: new Ranks(job.ranks),
  findings: job.verdict.findings.map(shown => ({
    ...job.report.findings[shown.index],
    ...shown,
    lines: linesOf(job, shown.index),
  })),
}));
