// The sections on stack samples: the job's profile, and the lines behind each finding.
// sampled_stacks.cpp writes a job's `stacks`:
//   hotspots      rows, whose `phase` and `process` count in `flames.headings`
//   scopes        all ranks and then single ones, each with its `graph` in `flames.graphs`, or null
//   findings      for each of the report's: hotspots, the first as the terminal words it, graph, and baseline
//   flames        for flame_graph.js

import {chooser, fill, h, section} from './dom.js';
import {boxesOf, flameGraph} from './flame_graph.js';
import {capitalised, findingLabel, formatDuration, formatSeconds, isKnown, listed} from './format.js';
import {dataTable, numberColumn, textColumn} from './table.js';

const HOW_TO_READ = 'Callers are above. Click a box to zoom to it.';

function hotspotTable(title, rows, {headings}) {
  const columns = [
    textColumn('line', row => row.place, {title: row => `${row.place}\n${row.file}`}),
    numberColumn('time', row => row.seconds, formatSeconds, {bar: 'code-user'}),
    numberColumn('a step', row => row.seconds_per_step, formatSeconds),
    textColumn('phase', row => headings[row.phase].label, {colour: row => headings[row.phase].colour}),
    textColumn('in', row => headings[row.process].label),
    textColumn('state', row => row.state),
    textColumn('ranks', row => row.ranks, {title: row => row.all_ranks}),
    textColumn('calls', row => row.calls ?? '', {isWide: true}),
  ];
  return dataTable(title, columns, rows);
}

// A flame graph that can be unfolded, and replaced without its controls losing the focus.
class FlameView {
  constructor(flames, ...controls) {
    this.flames = flames;
    this.unfold = h('input', {type: 'checkbox', onchange: () => this.draw()});
    this.unfolding = h('label.control', this.unfold, 'Every frame');
    this.tools = h('div.tools');
    this.graph = h('div.flames');
    this.element = h('div.chart', h('div.bar', controls, this.unfolding, this.tools), this.graph);
  }

  // `findRoot` picks the box to show from. Options are flameGraph's.
  show(number, findRoot, options) {
    this.shown = {graph: this.flames.graphs[number], findRoot, options};
    this.draw();
  }

  draw() {
    const {graph, findRoot, options} = this.shown;
    this.unfolding.hidden = !graph?.whole;
    const boxes = graph ? boxesOf(this.flames, (this.unfold.checked && graph.whole) || graph.folded) : [];
    const root = findRoot(boxes);
    const {plot, legend} = root ? flameGraph(boxes, root, options) : {};
    fill(this.tools, legend, plot?.buttons);
    fill(this.graph, plot?.element ?? h('p.foot', 'There are no samples of this.'));
  }
}

export function profileSection({stacks}) {
  if (!stacks) return null;
  const {flames, scopes} = stacks;
  const isPhase = box => box.kind === 'phase' || box.kind === 'steps';
  const whole = flames.graphs[scopes[0].graph];
  const phases = whole ? boxesOf(flames, whole.folded).filter(isPhase) : [];
  // Steps matter more than start-up, which is most of a short run.
  phases.sort((a, b) => (b.kind === 'steps') - (a.kind === 'steps'));
  const chosen = {scope: scopes[0], phase: phases[0]};
  const foot = h('p.foot');
  const choose = choice => {
    const {scope, phase} = Object.assign(chosen, choice);
    const findRoot = boxes => boxes.find(box => isPhase(box) && box.label === phase.label);
    view.show(scope.graph, findRoot, {label: 'Flame graph', steps: scope.steps});
    fill(foot, scope.samples, ' ', stacks.other_ranks);
  };
  const view = new FlameView(
    flames,
    chooser(
      'Phase',
      phases.map(phase => ({phase, label: capitalised(phase.label)})),
      ({phase}) => choose({phase}),
    ),
    chooser('Ranks', scopes, scope => choose({scope})),
  );
  choose({});
  return section(
    'profile',
    'Where in the code',
    'A box is a line, as wide as the rank’s time in it. While a rank waits for a loader worker or ' +
      `another thread, the time is theirs. ${HOW_TO_READ}`,
    view.element,
    foot,
    hotspotTable('Hotspots', stacks.hotspots, flames),
  );
}

function findingLead({baseline, graph, hotspots}) {
  if (!isKnown(graph)) return '';
  const colours = baseline && ` The stronger its colour, the more time it takes than ${baseline}.`;
  const isOfOneStep = baseline || isKnown(hotspots[0]?.seconds_per_step);
  return `A box is a line, as wide as its time${isOfOneStep ? ' in a step' : ''}.${colours} ${HOW_TO_READ}`;
}

// Gives the section and a function that shows a finding in it; nothing if no finding has lines.
export function findingLines({stacks, findings}) {
  const options = findings
    .filter(finding => finding.lines)
    .map(finding => {
      const ranks = finding.ranks.length > 0 && listed('rank', finding.ranks);
      const lost = isKnown(finding.lost_seconds) && `${formatDuration(finding.lost_seconds)} lost`;
      return {finding, label: [findingLabel(finding), ranks, lost].filter(Boolean).join(', ')};
    });
  if (options.length === 0) return null;
  const [lead, table] = [h('p.lead'), h('div')];
  const choose = ({finding: {lines}}) => {
    fill(lead, findingLead(lines));
    fill(table, hotspotTable('Lines that hold its time', lines.hotspots, stacks.flames));
    flames.show(lines.graph, boxes => boxes[0], {label: 'Flame graph of the finding', baseline: lines.baseline});
  };
  const control = chooser('Finding', options, choose);
  const flames = new FlameView(stacks.flames, control ?? h('span.control', options[0].label));
  const view = section('lines', 'The lines behind the findings', null, lead, flames.element, table);
  choose(options[0]);
  const show = finding => {
    const index = options.findIndex(option => option.finding === finding);
    if (control) control.control.selectedIndex = index;
    choose(options[index]);
    view.scrollIntoView();
  };
  return {view, show};
}
