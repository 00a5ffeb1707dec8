// The page of one job: its sections in order. One without data says in a line how to get it.

import {noteList, optionalSection, section} from './dom.js';
import {formatDuration} from './format.js';
import {hangSection} from './hangs.js';
import {HeatMap, heatControls, heatLead} from './heat_map.js';
import {clockCaveat, jobSection, startTime} from './job_details.js';
import {layoutGrid, layoutSummary} from './layout_grid.js';
import {
  collectiveTable,
  counterCharts,
  counterTable,
  gaugeCharts,
  gaugeTable,
  hostCharts,
  kernelTable,
  timerTables,
} from './measurements.js';
import {gpuBars, phaseBars, phasesLead, phasesOf} from './rank_bars.js';
import {findingLines, profileSection} from './sampled_stacks.js';
import {stepChart, stepPieces} from './step_chart.js';
import {tilesView} from './tiles.js';
import {timeBar} from './time_bar.js';
import {timelineView} from './timeline.js';
import {verdictView} from './verdict.js';

// Gives the section, and a function that highlights a finding in it.
function heatSection(job) {
  const map = new HeatMap(job);
  const controls = heatControls([map]);
  const chart = map.plot.withBar(controls.elements, map.caption);
  const view = section('work', 'Ranks by steps', heatLead(job), chart);
  const highlight = (finding, isAsked) => {
    controls.showBestFor(finding);
    map.highlight(finding);
    if (isAsked) view.scrollIntoView();
  };
  return {view, highlight};
}

function gpuSection(job) {
  const tables = [kernelTable(job), collectiveTable(job)].filter(Boolean);
  const hasTimes = job.ranks.has('gpu.span_ns');
  return (
    (hasTimes || tables.length > 0) &&
    section(
      'gpu',
      'GPU time',
      'From each GPU’s first captured event to its last. Tables sum all ranks.',
      hasTimes && gpuBars(job),
      tables,
    )
  );
}

// Each [name in the menu, section or nothing, how to get it].
function reportSections(job, heatView, linesView) {
  const {ranks, report} = job;
  const hasEvents = Boolean(job.step_series);
  const hasSteps = ranks.has('steps.count');
  const hasPhases = phasesOf(job).some(([key]) => key !== 'other');
  const isRun = hasEvents && !job.about.is_imported;
  const band = 'The line is the mean of the ranks, and the band their extremes.';
  return [
    ['Stacks', hangSection(job)],
    ['Ranks', heatView, !hasSteps && 'Steps come from a PyTorch optimizer, --step-range NAME, or trainprof.step().'],
    ['Lines', linesView],
    ['Steps', stepPieces(job).length > 0 && section('steps', 'Step time', null, stepChart(job))],
    [
      'Phases',
      hasPhases &&
        section(
          'phases',
          'Phases',
          phasesLead([job]),
          phaseBars([job], ([plot]) => plot.element),
        ),
      hasSteps && isRun && 'Phases come from PyTorch by themselves, or from the API’s phase calls.',
    ],
    [
      'Profile',
      profileSection(job),
      isRun &&
        'A flame graph needs stack samples, which trainprof run takes of Python ranks unless --sample-rate is 0.',
    ],
    [
      'Layout',
      report.layout && optionalSection('layout', 'Layout', `${layoutSummary(job)}.`, layoutGrid(job)),
      !report.layout && hasEvents && ranks.count > 1 && 'For a grid of stages and replicas, give --tp, --pp or --dp.',
    ],
    ['GPU', gpuSection(job), 'Kernels and collectives come from a capture on a GPU.'],
    [
      'Timeline',
      job.timeline &&
        section(
          'timeline',
          'Timeline',
          `Drag across it to zoom, and with Shift to pan.${clockCaveat(report)}`,
          timelineView(job),
        ),
      isRun && 'A timeline needs a capture with ranges or GPU work: --steps 11-12, or trainprof start.',
    ],
    [
      'Health',
      optionalSection(
        'health',
        'GPU memory, temperature and clocks',
        hasEvents && band,
        gaugeCharts(job),
        gaugeTable(job),
      ),
      'GPU memory, temperature and clocks are sampled by trainprof run on NVIDIA GPUs.',
    ],
    [
      'Host',
      optionalSection('host', 'Host memory and CPU', `Of each rank with its loader workers. ${band}`, hostCharts(job)),
    ],
    [
      'Timers',
      optionalSection('timers', 'Timers and counters', null, timerTables(job), counterTable(job), counterCharts(job)),
      isRun && 'Timers and counters come from trainprof.timer() and trainprof.counter().',
    ],
    ['Job', jobSection(job)],
  ];
}

export function inputName({about: {paths}}) {
  return paths[0]?.split('/').filter(Boolean).at(-1) ?? 'report';
}

export function reportPage(job) {
  const heat = job.heat_map && heatSection(job);
  const lines = findingLines(job);
  const verdict = verdictView(job, heat?.highlight, lines?.show);
  const sections = reportSections(job, heat?.view, lines?.view);
  const hints = sections.filter(([, view, hint]) => !view && hint).map(([, , hint]) => hint);
  const {about, report, time} = job;
  const summary = [startTime(about), !time && about.seconds && formatDuration(about.seconds), about.state];
  const bar = time && timeBar(time);
  return {
    title: report.job.session ?? inputName(job),
    about: summary.filter(Boolean).join(' · '),
    top: [time?.is_first ? [bar, verdict] : [verdict, bar], tilesView(job)],
    sections: [
      ...sections,
      ['', optionalSection('notes', 'Notes', null, noteList(report.notes))],
      ['', optionalSection('absent', 'Not in this report', null, noteList(hints))],
    ],
  };
}
