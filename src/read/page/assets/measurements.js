// The tables of kernels, collectives, timers and counters, and the charts of gauges, hosts and counters.

import {timeMarks} from './canvas.js';
import {CAUSED_WAIT_NOTE, UNITS, WAIT_COLOUR} from './data.js';
import {h} from './dom.js';
import {
  EXACT,
  formatBytes,
  formatCount,
  formatNumber,
  formatRank,
  formatSeconds,
  formatShare,
  inUnit,
  isKnown,
  kernelLabel,
} from './format.js';
import {lineChart} from './line_chart.js';
import {indexes, largest, smallest} from './math.js';
import {dataTable, numberColumn, rankColumn, textColumn} from './table.js';

// The ranks whose means are lowest and highest, in a job that has several.
function spreadColumns(job, format, [low, high]) {
  return job.ranks.count < 2
    ? []
    : [
        numberColumn(low, row => row.lowest, format),
        numberColumn('on rank', row => row.lowest_rank, formatRank),
        numberColumn(high, row => row.highest, format),
        numberColumn('on rank', row => row.highest_rank, formatRank),
      ];
}

function timeColumns(job, bar) {
  return [
    numberColumn('total', row => row.total, formatSeconds, {bar}),
    numberColumn('count', row => row.count, formatCount),
    numberColumn('mean', row => row.total / row.count, formatSeconds),
    numberColumn('longest', row => row.max, formatSeconds),
    ...spreadColumns(job, formatSeconds, ['fastest mean', 'slowest mean']),
  ];
}

export function kernelTable(job) {
  const name = textColumn('kernel', row => kernelLabel(row.name), {isWide: true});
  const columns = [name, ...timeColumns(job, row => (row.is_comm ? WAIT_COLOUR : 'compute'))];
  return dataTable('Kernels', columns, job.totals.kernels.rows, job.totals.kernels.count);
}

export function collectiveTable({totals: {collectives}}) {
  const group = row =>
    row.description && row.group ? `${row.description} (${row.group})` : row.description || row.group;
  const columns = [
    textColumn('collective', row => row.kind),
    textColumn('group', group, {isWide: true}),
    numberColumn('total', row => row.total, formatSeconds, {bar: WAIT_COLOUR}),
    numberColumn('count', row => row.count, formatCount),
    numberColumn('ranks', row => row.size, formatCount),
    numberColumn('bytes', row => row.bytes, formatBytes),
    numberColumn('bus bandwidth', row => (row.bandwidth ? row.bandwidth / 1e9 : NaN), inUnit('GB/s')),
    numberColumn('waiting', row => row.waiting, formatShare),
    numberColumn('latest rank', row => row.latest_rank, formatRank),
  ];
  const table = dataTable('Collectives', columns, collectives.rows, collectives.count);
  return collectives.rows.some(row => isKnown(row.latest_rank))
    ? [table, h('p.foot', `Latest rank: the one most waited for. ${CAUSED_WAIT_NOTE}`)]
    : table;
}

export function timerTables(job) {
  const kinds = [
    ['timers', 'Timers'],
    ['cuda_timers', 'CUDA timers'],
    ['ranges', 'Ranges in captures'],
  ];
  const columns = [textColumn('name', row => row.name, {isWide: true}), ...timeColumns(job, 'range')];
  return kinds
    .map(([key, title]) => dataTable(title, columns, job.totals[key].rows, job.totals[key].count))
    .filter(Boolean);
}

export function counterTable(job) {
  const format = (value, digits = 4) => formatNumber(value, digits);
  const columns = [
    textColumn('name', row => row.name, {isWide: true}),
    numberColumn('count', row => row.count, formatCount),
    numberColumn('mean', row => row.total / row.count, format),
    numberColumn('largest', row => row.max, format),
    ...spreadColumns(job, format, ['lowest mean', 'highest mean']),
  ];
  return dataTable('Counters', columns, job.totals.counters.rows, job.totals.counters.count);
}

function timeChart(label, series, format, isFromZero) {
  const [least, most] = [smallest(series.min), largest(series.max)];
  if (!isKnown(most)) return null;
  const pad = 0.08 * (most - least) || 0.08 * Math.abs(most) || 1;
  const low = isFromZero ? Math.min(0, least) : least >= 0 ? Math.max(least - pad, 0) : least - pad;
  const title = ms => `${label}, at ${formatSeconds(ms / 1000, EXACT)}`;
  const plot = lineChart({
    label,
    height: 90,
    format,
    y: [low, most + pad],
    axis: 'time',
    marks: timeMarks,
    pieces: [{series, offset: 0, unit: 1e-3, title}],
  });
  return h('figure', h('figcaption', {title: label}, label), plot.element);
}

function chartGrid(charts) {
  const known = charts.filter(Boolean);
  return known.length ? h('div.small-charts', known) : null;
}

export function gaugeCharts({gauge_series: all = []}) {
  const order = Object.keys(UNITS);
  const sorted = [...all].sort((a, b) => order.indexOf(a.unit) - order.indexOf(b.unit));
  return chartGrid(
    sorted.map(series => timeChart(series.label, series, UNITS[series.unit].format, series.unit !== 'celsius')),
  );
}

export function hostCharts({host_series: all}) {
  const formats = {bytes: formatBytes, cores: formatNumber};
  return chartGrid(all.map(series => timeChart(series.label, series, formats[series.unit], true)));
}

export function counterCharts(job) {
  const series = job.counter_series ?? [];
  const grid = chartGrid(series.map(each => timeChart(each.name, each, formatNumber, false)));
  return (
    grid && [
      grid,
      job.totals.counters.count > series.length &&
        h('p.foot', `Only the first ${series.length} counters have a chart.`),
    ]
  );
}

export function gaugeTable({ranks}) {
  const figures = ranks.figures().filter(figure => figure.is_gauge);
  if (figures.length === 0) return null;
  const columns = [
    rankColumn(ranks),
    textColumn('GPU', place => ranks.text('gpu_health.name', place)),
    ...figures.map(({label, at, format}) =>
      numberColumn(
        label.replace(/^[A-Z](?=[a-z])/, first => first.toLowerCase()),
        at,
        format,
      ),
    ),
    textColumn('clock held down by', place => ranks.text('throttling', place)),
  ];
  return dataTable('Each GPU', columns, indexes(ranks.count));
}
