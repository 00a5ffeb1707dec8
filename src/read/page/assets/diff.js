// The page of two jobs side by side. Each pair of charts shares its scale.

import {PHASES, phaseLabel} from './data.js';
import {h, noteList, optionalSection, section} from './dom.js';
import {
  counted,
  DASH,
  findingLabel,
  formatRank,
  formatSeconds,
  formatShare,
  isKnown,
  kernelLabel,
  signed,
  unbroken,
} from './format.js';
import {HeatMap, heatControls, heatLead} from './heat_map.js';
import {jobFacts} from './job_details.js';
import {largest} from './math.js';
import {gpuBars, phaseBars, phasesLead, phasesOf} from './rank_bars.js';
import {inputName} from './report.js';
import {stepCeiling, stepChart, stepPieces} from './step_chart.js';
import {dataTable, numberColumn, textColumn} from './table.js';
import {dataTile, mfuTile, throughputTile, tile} from './tiles.js';
import {timeBar, useColour} from './time_bar.js';
import {bannerView, verdictBox} from './verdict.js';

function diffVerdict(verdict, {change}) {
  const percent = signed(formatShare);
  const hasInterval = isKnown(change?.low);
  const cost =
    change &&
    verdict.shows_change &&
    h(
      'div.cost',
      h('b', percent(change.share)),
      hasInterval
        ? [`${percent(change.low)} to ${percent(change.high)}`, h('span', '95% confidence')]
        : 'of the mean step',
    );
  return verdictBox(verdict, bannerView(verdict.banner, cost));
}

function sideBySide(views, sides = null) {
  return h(
    'div.pair',
    views.map((view, index) =>
      h(
        'div.side',
        h('h3', ['Before', 'After'][index], sides && [' ', h('code', sides[index].about.paths.join(' '))]),
        view || h('p.foot', 'None.'),
      ),
    ),
  );
}

function sideSummary(job, {mean, steps}) {
  const step = tile(
    'Step time',
    formatSeconds(mean),
    steps ? `mean of ${counted(steps, 'step')}` : 'no steps were recorded',
  );
  const finding = each => h('li', h('b', `${findingLabel(each)}. `), unbroken(each.headline));
  const {findings} = job;
  return [
    h('dl.tiles', step, throughputTile(job), mfuTile(job), dataTile(job)),
    h('ul.notes', findings.length ? findings.map(finding) : h('li', 'No finding.')),
  ];
}

function shiftColumns(first) {
  return [
    ...first,
    numberColumn('before', row => row.before, formatSeconds),
    numberColumn('after', row => row.after, formatSeconds),
    numberColumn('change', row => row.change, signed(formatSeconds), {bar: row => (row.change > 0 ? 'fault' : 'band')}),
    numberColumn('relative', row => row.change / row.before, signed(formatShare)),
  ];
}

function timeTable({time_breakdown: time}, uses) {
  const rows = uses.map(({name, label}) => ({...time?.seconds[name], name, label}));
  return dataTable(
    'Where the time went, mean of the ranks',
    shiftColumns([textColumn('use', row => row.label, {isWide: true, colour: row => useColour(row.name)})]),
    rows.filter(row => row.before > 0 || row.after > 0),
  );
}

// One above the other, on one scale.
function timeBars(sides) {
  const longest = largest(sides.map(side => side.time?.seconds ?? 0));
  return sides.map(({time}, index) => time && timeBar(time, longest, ['Before', 'After'][index]));
}

function shiftTables(diff, rankCount) {
  const colourOf = row => PHASES.find(([key]) => key === row.name.replace('work', 'other'))?.[2];
  const phases = [...diff.phases, diff.gc && {...diff.gc, name: 'garbage collection, within those'}];
  return [
    dataTable(
      'Phases, mean per step and rank',
      shiftColumns([textColumn('phase', row => phaseLabel(row.name), {isWide: true, colour: colourOf})]),
      phases.filter(row => row && (row.before > 0 || row.after > 0)),
    ),
    dataTable(
      'Work of each rank, mean per step',
      shiftColumns([
        numberColumn('rank', row => row.rank, formatRank, {isSearched: true}),
        textColumn('mostly in', row => (row.phase ? phaseLabel(row.phase.name) : DASH), {isWide: true}),
      ]),
      diff.ranks.map(row => ({...row, ...row.work})),
      rankCount,
    ),
    dataTable(
      `Kernels, mean per ${diff.kernels_per_step ? 'step and GPU' : 'GPU'}`,
      shiftColumns([textColumn('kernel', row => kernelLabel(row.name), {isWide: true})]),
      diff.kernels,
    ),
  ];
}

// A line that one side lacks has no time there.
function lineTable({ranks, rows}) {
  return dataTable(
    `Lines of code, mean per step${ranks && ` of ${ranks}`}`,
    shiftColumns([
      textColumn('line', row => row.place, {title: row => row.file}),
      textColumn('phase', row => `${phaseLabel(row.phase)} ${row.where}`.trim(), {isWide: true}),
    ]),
    rows,
  );
}

function diffHeatSection(sides) {
  const maps = sides.map(side => side.heat_map && new HeatMap(side));
  const drawn = maps.filter(Boolean);
  return (
    drawn.length > 0 &&
    section(
      'work',
      'Ranks by steps',
      heatLead(sides.findLast(side => side.heat_map)),
      h('div.bar', heatControls(drawn).elements),
      sideBySide(maps.map(map => map?.plot.element)),
    )
  );
}

export function diffPage(page, sides) {
  const {diff, diff_verdict: verdict, diff_ranks: rankCount, time_uses: uses, changed_lines: lines} = page;
  const [before, after] = sides;
  const stepped = sides.filter(side => stepPieces(side).length > 0);
  const ceiling = largest(stepped.map(stepCeiling));
  const ofEach = (has, view) => sides.some(has) && sideBySide(sides.map(side => has(side) && view(side)));
  const hasPhases = phasesOf(before, after).some(([key]) => key !== 'other');
  const notes = [
    ...before.report.notes.map(note => `Before: ${note}`),
    ...after.report.notes.map(note => `After: ${note}`),
  ];
  return {
    title: sides.map(inputName).join(' → '),
    about: '',
    top: [
      diffVerdict(verdict, diff),
      diff.notes.length > 0 && h('p.lead', diff.notes.join(' ')),
      timeBars(sides),
      sideBySide([sideSummary(before, diff.before), sideSummary(after, diff.after)], sides),
    ],
    sections: [
      ['Ranks', diffHeatSection(sides)],
      [
        'Steps',
        optionalSection(
          'steps',
          'Step time',
          null,
          ofEach(
            side => stepped.includes(side),
            side => stepChart(side, ceiling),
          ),
        ),
      ],
      [
        'Phases',
        hasPhases &&
          section(
            'phases',
            'Phases',
            phasesLead(sides),
            phaseBars(sides, plots => sideBySide(plots.map(plot => plot.element))),
          ),
      ],
      [
        'GPU',
        optionalSection(
          'gpu',
          'GPU time',
          null,
          ofEach(side => side.ranks.has('gpu.span_ns'), gpuBars),
        ),
      ],
      [
        'Changes',
        optionalSection(
          'changes',
          'What changed',
          null,
          lines && lineTable(lines),
          timeTable(diff, uses),
          shiftTables(diff, rankCount),
        ),
      ],
      ['Jobs', section('job', 'The jobs', null, sideBySide(sides.map(jobFacts)))],
      ['', optionalSection('notes', 'Notes', null, noteList(notes))],
    ],
  };
}
