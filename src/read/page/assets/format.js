// Formats numbers and names for display. An unknown value is a dash.

export const DASH = '–';
export const isKnown = Number.isFinite;
const WHOLE = new Intl.NumberFormat('en-US', {maximumFractionDigits: 0});

export function formatCount(count) {
  return isKnown(count) ? WHOLE.format(count) : DASH;
}

export function formatRank(rank) {
  return isKnown(rank) ? String(rank) : DASH;
}

export function formatNumber(value, digits = 3) {
  if (!isKnown(value)) return DASH;
  const size = Math.abs(value);
  if (size >= 1e12 || (size > 0 && size < 1e-4)) return value.toExponential(digits - 1);
  return size >= 1000 ? formatCount(value) : String(Number(value.toPrecision(digits)));
}

// `units` are [size, name], the largest first.
function formatIn(units, value, digits, like = value) {
  if (!isKnown(value)) return DASH;
  if (value === 0) return '0';
  const [size, name] = units.find(unit => Math.abs(like) >= unit[0] * 0.9995) ?? units.at(-1);
  return `${formatNumber(value / size, digits)} ${name}`;
}

const TIME_UNITS = [
  [1, 's'],
  [1e-3, 'ms'],
  [1e-6, 'µs'],
  [1e-9, 'ns'],
];
const BYTE_UNITS = [
  [2 ** 40, 'TiB'],
  [2 ** 30, 'GiB'],
  [2 ** 20, 'MiB'],
  [1024, 'KiB'],
  [1, 'B'],
];

// The unit is the one that suits `like`, so that the labels of an axis share it.
export function formatSeconds(seconds, digits = 3, like = seconds) {
  return formatIn(TIME_UNITS, seconds, digits, like);
}

export function formatBytes(bytes, digits = 3, like = bytes) {
  return formatIn(BYTE_UNITS, bytes, digits, like);
}

export function formatDuration(seconds) {
  if (!(seconds >= 120)) return formatSeconds(seconds);
  const minutes = Math.round(seconds / 60);
  return minutes < 120 ? `${minutes} min` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function formatShare(share, digits = 3) {
  if (!isKnown(share)) return DASH;
  return share > 0 && share < 0.001 ? '<0.1%' : `${(100 * share).toFixed(Math.max(digits - 2, 0))}%`;
}

export function inUnit(unit) {
  return (value, digits = 3) => (isKnown(value) ? `${formatNumber(value, digits)} ${unit}` : DASH);
}

export function signed(format) {
  return (value, digits = 3) => {
    const text = format(Math.abs(value), digits);
    if (!value || text.startsWith('<')) return text;
    return (value > 0 ? '+' : '−') + text;
  };
}

// The significant digits in a tooltip.
export const EXACT = 5;

export function counted(count, noun) {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}

// [first, last] of each run of consecutive numbers.
export function runsOf(sorted) {
  const runs = [];
  for (const number of sorted) {
    if (runs.at(-1)?.[1] >= number - 1) {
      runs.at(-1)[1] = number;
    } else {
      runs.push([number, number]);
    }
  }
  return runs;
}

export function formatSpan([first, last]) {
  return first === last ? `${first}` : `${first}-${last}`;
}

// "rank 2", "ranks 0, 4-7"
export function listed(noun, numbers) {
  const runs = runsOf(numbers).map(formatSpan);
  const text = runs.length > 6 ? `${runs.slice(0, 5).join(', ')}, … (${numbers.length} in all)` : runs.join(', ');
  return `${noun}${numbers.length === 1 ? '' : 's'} ${text}`;
}

// Keeps a number and its unit on one line.
export function unbroken(text) {
  return text.replace(/(\d) (ns|us|ms|s|min|[KMGT]i?B)\b/g, '$1\u00a0$2');
}

export function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

export function inWords(key) {
  return key.replaceAll('_', ' ');
}

// Drops the common prefixes of kernel names, so that the distinctive part fits a column.
export function kernelLabel(name) {
  return name.replace(/^void |at::native::|\(anonymous namespace\)::/g, '');
}

// Of a setting or a finding's evidence, which may have any type.
export function formatValue(value) {
  if (Array.isArray(value)) return value.join(', ');
  return typeof value === 'number' ? formatNumber(value, EXACT) : String(value);
}

// Kinds of finding that are not listed here are shown by their names.
const KIND_LABELS = new Map([
  ['exposed_comm', 'Exposed communication'],
  ['gc_pause', 'Garbage collection pause'],
  ['missing_rank', 'Missing ranks'],
  ['unexplained', 'Unexplained loss'],
]);

export function kindLabel(kind) {
  return KIND_LABELS.get(kind) ?? capitalised(inWords(kind));
}

const OVERHEAD_LABELS = new Map([
  ['eval', 'evaluation'],
  ['generate', 'generation'],
  ['checkpoint', 'checkpoints'],
  ['compile', 'compiling'],
  ['worker_startup', 'starting loader workers'],
  ['extra_gradient_sync', 'extra gradient syncs'],
  ['cpu_contention', 'waiting for a core'],
  ['startup', 'start-up'],
  ['shutdown', 'shutdown'],
]);

// The word "overhead" says little without its cause.
export function findingLabel({kind, cause}) {
  const what = kind === 'overhead' && OVERHEAD_LABELS.get(cause);
  return what ? `${kindLabel(kind)}: ${what}` : kindLabel(kind);
}
