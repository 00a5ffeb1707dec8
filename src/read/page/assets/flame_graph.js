// A flame graph, with callers above. flame_writer.cpp writes `flames`:
//   graphs      each {folded, whole}: columns of boxes, in which a box is followed by those under it
//   headings    what a box's `name` counts in, followed by `functions`, whose `file` is in `files`

import {colour, drawText, fitted, heatColour, heatLegend, inkOn, setFont} from './canvas.js';
import {legend} from './dom.js';
import {formatSeconds, formatShare, signed} from './format.js';
import {clamp, largest} from './math.js';
import {Plot} from './plot.js';

const ROW_HEIGHT = 18;
// Of the width shown. A box that is narrower is left out, and needs no row.
const MIN_SHARE = 0.002;
const MIN_LABEL_PIXELS = 24;
const CODE_KINDS = new Map([
  ['user', 'your code'],
  ['package', 'other packages'],
  ['library', 'PyTorch and Python'],
]);

function nameOf({headings, functions, files}, number) {
  if (number < headings.length) return headings[number];
  const {label, file} = functions[number - headings.length];
  return {label, file: files[file], kind: files[file].kind, colour: `code-${files[file].kind}`};
}

// The boxes of one graph, each laid from its `start` within its `parent`.
export function boxesOf(flames, columns) {
  const path = [];
  return Array.from(columns.depth, (depth, index) => {
    const parent = path[depth - 1];
    const start = parent?.filled ?? 0;
    const seconds = columns.seconds[index];
    if (parent) parent.filled += seconds;
    path[depth] = {
      ...nameOf(flames, columns.name[index]),
      depth,
      parent,
      start,
      filled: start,
      seconds,
      usual: columns.usual_seconds?.[index] ?? 0,
      line: columns.line[index],
      hidesFrames: columns.hides_frames?.[index] > 0,
      states: Object.entries(columns.states).map(([label, percents]) => [label, percents[index]]),
    };
    return path[depth];
  });
}

// The box itself, or the nearest above it, that passes the test.
function above(box, test) {
  return !box || test(box) ? box : above(box.parent, test);
}

function boxLabel({label, file, line, hidesFrames}) {
  return file ? `${label}${hidesFrames ? ' …' : ''}  ${file.short_path}${line ? `:${line}` : ''}` : label;
}

function boxTip(box, root, {steps, baseline}) {
  const excess = box.seconds - box.usual;
  const isInSteps = steps > 0 && above(box, each => each.kind === 'steps');
  const states = box.states.filter(([, percent]) => percent > 0).sort((a, b) => b[1] - a[1]);
  const source = box.file && `${box.file.path}${box.line ? `, line ${box.line}` : ''}`;
  return {
    title: box.label,
    rows: [
      ['time', formatSeconds(box.seconds)],
      isInSteps && ['a step', formatSeconds(box.seconds / steps)],
      box !== root && [`share of ${root.label}`, formatShare(box.seconds / root.seconds)],
      baseline && [baseline, formatSeconds(box.usual)],
      baseline && ['difference', signed(formatSeconds)(excess)],
      ...states.map(([label, percent]) => [label, `${percent}%`]),
      box.file && ['in', above(box, each => each.kind === 'process').label],
      box.file && ['part of', CODE_KINDS.get(box.kind)],
    ],
    note: [source, box.hidesFrames && 'Frames under this one are folded.'].filter(Boolean).join('. '),
  };
}

// Shows `root` with the boxes under it. Gives {plot, legend}. Options:
//   label, steps (that the time of "all steps" is of), baseline (in words; it colours by the difference)
export function flameGraph(boxes, root, options) {
  const rows = [];
  for (const box of boxes.filter(each => above(each, caller => caller === root))) {
    rows[box.depth - root.depth] ??= [];
    rows[box.depth - root.depth].push(box);
  }
  const most = largest(rows.flat().map(box => (box.file ? Math.abs(box.seconds - box.usual) : 0))) || 1;
  const fillOf = box => {
    if (!options.baseline || !box.file) return colour(box.colour);
    const share = (box.seconds - box.usual) / most;
    return share < -0.1 ? colour('less') : heatColour(share);
  };

  const minWidth = ([low, high]) => MIN_SHARE * (high - low);
  const wideIn = (range, row) => rows[row]?.filter(box => box.seconds >= minWidth(range)) ?? [];
  const shownIn = ([low, high], row) =>
    wideIn([low, high], row).filter(
      box => Math.min(box.start + box.seconds, high) - Math.max(box.start, low) >= minWidth([low, high]) / 2,
    );
  const boxAt = (frame, x, y) =>
    shownIn(frame.x, Math.floor(y)).find(box => box.start <= x && x < box.start + box.seconds);
  const edgesOf = (frame, box) => {
    const [left, right] = [box.start, box.start + box.seconds].map(x => clamp(frame.px(x), frame.left, frame.right));
    const top = frame.py(box.depth - root.depth);
    return [left, top, right, top + ROW_HEIGHT - 1];
  };

  const draw = (pen, frame) => {
    for (const box of rows.flatMap((_, row) => shownIn(frame.x, row))) {
      const [left, top, right, bottom] = edgesOf(frame, box);
      const fill = fillOf(box);
      pen.fillStyle = fill;
      pen.fillRect(left, top, Math.max(right - left - 1, 0.5), bottom - top);
      if (right - left < MIN_LABEL_PIXELS) continue;
      setFont(pen, box.kind === 'user' ? 700 : 400);
      drawText(pen, fitted(pen, boxLabel(box), right - left - 8), left + 4, top + ROW_HEIGHT / 2, 'left', inkOn(fill));
    }
  };

  const probe = (frame, x, y) => {
    const box = boxAt(frame, x, y);
    return box && {box: edgesOf(frame, box), ...boxTip(box, root, options)};
  };

  // Up to the caller, down to a callee, and sideways along the row.
  const move = (frame, cursor, dx, dy) => {
    const into = box => {
      const row = box.depth - root.depth;
      const start = shownIn(frame.x, row).includes(box) ? Math.max(box.start, frame.x[0]) : box.start;
      return {x: start + minWidth(frame.x) / 4, y: row + 0.5};
    };
    let box = cursor && boxAt(frame, cursor.x, cursor.y);
    if (!box) return into(root);
    for (let count = 0; count < Math.abs(dy); ++count) {
      const callee = shownIn(frame.x, box.depth - root.depth + 1).find(each => each.parent === box);
      box = (dy > 0 ? callee : box !== root && box.parent) || box;
    }
    const row = wideIn(frame.x, box.depth - root.depth);
    return into(row[clamp(row.indexOf(box) + dx, 0, row.length - 1)]);
  };

  const plot = new Plot({
    label: options.label,
    margins: {left: 0, right: 0, top: 2, bottom: 2},
    x: [root.start, root.start + root.seconds],
    minSpan: {x: root.seconds * 1e-5},
    rowHeight: ROW_HEIGHT,
    rowsIn: range => rows.findLastIndex((_, row) => shownIn(range, row).length > 0) + 1,
    rangeAt: (frame, x, y) => {
      const box = boxAt(frame, x, y);
      return box && [box.start, box.start + box.seconds];
    },
    draw,
    probe,
    move,
  });
  return {
    plot,
    legend: options.baseline
      ? [heatLegend(0, most, signed(formatSeconds)), legend([['less time', 'less']])]
      : legend([...CODE_KINDS].map(([kind, label]) => [label, `code-${kind}`])),
  };
}
