// Each rank's phases, and each GPU's time, as stacked bars.

import {
  colour,
  drawAxisBelow,
  drawBox,
  drawRankAxis,
  drawText,
  inkOn,
  rankAxisWidth,
  rowsHeight,
  ticks,
  timeMarks,
} from './canvas.js';
import {GPU_PARTS, PHASES} from './data.js';
import {chooser, fill, h, legend} from './dom.js';
import {counted, EXACT, formatSeconds, formatShare, isKnown} from './format.js';
import {indexes, largest, poolAt, pools, sum, worstIn} from './math.js';
import {Plot} from './plot.js';

// One stacked bar for each rank. Where several ranks share a bar, it is the worst of them.
//
// Options:
//   label, max, axis (title), marks (frame)
//   parts     each [key, label, colour's name]
//   sizeOf    (key, place); describe (value, place); badness (place)
function stackedBars({ranks, verdict}, {label, max, axis, marks, parts, sizeOf, describe, badness}) {
  // Only some ranks may have been captured.
  const places = indexes(ranks.count).filter(place => isKnown(badness(place)));
  const worstOf = pool => places[worstIn(pool, row => badness(places[row]))];
  const isBlamed = new Set(verdict.blamed_ranks);
  const rankAt = row => ranks.numbers[places[row]];
  const blamedRows = indexes(places.length).filter(row => isBlamed.has(rankAt(row)));
  const minPixels = places.length > 64 ? 10 : 1;
  const poolsOf = frame => pools(frame.y[0], frame.y[1], places.length, frame.height, minPixels);
  const edgesOf = (frame, pool) => pool.map(row => Math.round(frame.py(row)));

  const drawBar = (pen, frame, pool) => {
    const place = worstOf(pool);
    const [top, bottom] = edgesOf(frame, pool);
    const gap = bottom - top > 20 ? 6 : bottom - top > 9 ? 2 : bottom - top > 4 ? 1 : 0;
    let total = 0;
    for (const [key, , name] of parts) {
      const value = sizeOf(key, place) || 0;
      const [left, right] = [total, total + value].map(each => Math.round(frame.px(each)));
      total += value;
      drawBox(pen, name, left, top + gap / 2, right - left, bottom - top - gap);
      if (bottom - top < 13) continue;
      const text = describe(value, place, 3);
      if (pen.measureText(text).width + 10 < right - left)
        drawText(pen, text, left + 5, (top + bottom + 1) / 2, 'left', inkOn(colour(name)));
    }
  };

  return new Plot({
    label,
    height: rowsHeight(places.length),
    margins: {left: rankAxisWidth(ranks.numbers), top: 7},
    x: [0, max],
    y: [0, places.length],
    minSpan: {y: 32},
    draw(pen, frame) {
      frame.clipped(() => {
        for (const pool of poolsOf(frame)) drawBar(pen, frame, pool);
      });
      drawRankAxis(pen, frame, rankAt, places.length, blamedRows);
      drawAxisBelow(pen, frame, axis, marks(frame));
    },
    probe(frame, _, y) {
      const pool = poolAt(poolsOf(frame), y);
      if (!pool) return null;
      const place = worstOf(pool);
      const [top, bottom] = edgesOf(frame, pool);
      return {
        box: [frame.left, top, frame.right, bottom],
        title: ranks.title(ranks.numbers[place]),
        rows: parts.map(([key, text, name]) => [text, describe(sizeOf(key, place), place, EXACT), name]),
        note: pool[1] - pool[0] > 1 && `The worst of ${pool[1] - pool[0]} ranks.`,
      };
    },
    stride: frame => [0, poolsOf(frame)[0][1] - poolsOf(frame)[0][0]],
  });
}

function partsLegend(parts) {
  return legend(parts.map(([, label, name]) => [label, name]));
}

export function unknownWaitingLead({ranks}) {
  const count = indexes(ranks.count).filter(place => ranks.text('unknown_waiting', place)).length;
  return (
    count > 0 &&
    `Waiting is unknown on ${counted(count, 'rank')} and counts as work there, so this does ` +
      'not show which rank is slow.'
  );
}

export function phasesLead(jobs) {
  const idle = 'The time in which a GPU was idle counts as waiting here; “GPU time” shows it apart.';
  return jobs.map(unknownWaitingLead).find(Boolean) ?? (jobs.some(job => job.is_idle_waiting) && idle);
}

export function phasesOf(...jobs) {
  const isSeen = key => jobs.some(({ranks}) => largest(ranks.values(`phases.${key}.mean`)) > 0);
  const parts = PHASES.filter(([key]) => isSeen(key));
  return parts[0]?.[0] === 'other' ? [['other', 'work, in no known phase', parts[0][2]], ...parts.slice(1)] : parts;
}

// Draws the reports' phases on one scale. `arrange` lays their plots out.
export function phaseBars(jobs, arrange) {
  const [holder, legendHolder] = [h('div'), h('div')];
  const show = ({key: statistic}) => {
    const isDrawn = ([key]) => jobs.some(({ranks}) => largest(ranks.values(`phases.${key}.${statistic}`)) > 0);
    const parts = phasesOf(...jobs).filter(isDrawn);
    const timeOf = ({ranks}, key, place) => ranks.value(`phases.${key}.${statistic}`, place);
    const totalOf = (job, place, some) => sum(some.map(([key]) => timeOf(job, key, place)));
    const totals = jobs.flatMap(job => indexes(job.ranks.count).map(place => totalOf(job, place, parts)));
    const working = parts.filter(([key]) => key !== 'comm_wait');
    const barsOf = job =>
      stackedBars(job, {
        label: 'Phases of each rank',
        max: largest(totals) || 1,
        axis: 'a step',
        marks: timeMarks,
        parts,
        sizeOf: (key, place) => timeOf(job, key, place),
        describe: (value, _, digits) => formatSeconds(value, digits),
        badness: place => totalOf(job, place, working),
      });
    fill(holder, arrange(jobs.map(barsOf)));
    fill(legendHolder, partsLegend(parts));
  };
  const statistics = [
    {label: 'Median', key: 'median'},
    {label: 'Mean', key: 'mean'},
  ];
  // Most steps have no evaluation or checkpoint, and so neither has the median.
  const hidesPhase = ({ranks}) => {
    const most = path => largest(ranks.values(path));
    return phasesOf(...jobs).some(
      ([key]) => most(`phases.${key}.median`) === 0 && most(`phases.${key}.mean`) > 0.01 * most('steps.mean'),
    );
  };
  if (jobs.some(hidesPhase)) statistics.reverse();
  show(statistics[0]);
  return h('div.chart', h('div.bar', chooser('Time per step', statistics, show), legendHolder), holder);
}

export function gpuBars(job) {
  const {ranks} = job;
  const shareOf = (path, place) => ranks.gpuShare(path, place);
  const parts = GPU_PARTS.filter(([path]) => indexes(ranks.count).some(place => shareOf(path, place) > 0));
  const plot = stackedBars(job, {
    label: 'Each GPU’s time',
    max: 1,
    axis: 'share',
    marks: frame => ticks(0, 1, frame.width / 80).map(share => [share, formatShare(share, 2)]),
    parts,
    sizeOf: shareOf,
    describe: (share, place, digits) =>
      digits < EXACT
        ? formatShare(share, 2)
        : `${formatShare(share, 4)}, ${formatSeconds(share * ranks.value('gpu.span_ns', place), EXACT)}`,
    badness: place => 1 - shareOf('gpu.exposed_comm_ns', place),
  });
  return plot.withBar(partsLegend(parts));
}
