// The top of the first screen: the findings with their cost and evidence, or else a banner.
// verdict.cpp has chosen and worded them.

import {factList, folded, h} from './dom.js';
import {
  counted,
  findingLabel,
  formatBytes,
  formatDuration,
  formatSeconds,
  formatShare,
  formatValue,
  inWords,
  isKnown,
  unbroken,
} from './format.js';

// By "kind.key", or else by key. One that is not here is shown by its name.
const EVIDENCE_LABELS = new Map(
  Object.entries({
    'straggler.own_seconds': 'the slow rank, in that phase',
    'straggler.usual_seconds': 'usual in that phase',
    'stage_imbalance.own_seconds': 'the heavy stage, a step',
    'stage_imbalance.usual_seconds': 'the other stages, a step',
    'hang.seconds': 'time without progress',
    'gc_pause.count': 'pauses',
    'slowdown.step_seconds': 'a step, once slower',
    phase_seconds: 'time in that phase, a step',
    gradient_syncs: 'gradient syncs in a step',
    gradual: 'came on gradually',
    own_seconds: 'time where it is slow',
    usual_seconds: 'usual time for the same',
    step_seconds: 'a whole step',
    data_seconds: 'waiting for data, a step',
    wait_seconds: 'waiting for communication',
    lead_seconds: 'the slowest rank’s extra time',
    pause_seconds: 'mean pause',
    count: 'stalls',
    stall_seconds: 'extra time of a stall',
    total_seconds: 'extra time of all stalls',
    period_steps: 'steps between stalls',
    covered_by: 'timer or range it was in',
    span_seconds: 'captured time',
    event_seconds: 'mean GPU event',
    events: 'GPU events',
    left_seconds: 'time until memory runs out',
    bytes_per_step: 'growth, a step',
    bytes_per_second: 'growth, a second',
    held_bytes: 'memory held',
    left_bytes: 'memory left',
    run_queue_seconds: 'waiting for a core, a step',
    cpus: 'cores that it may use',
    ranks_on_its_cpus: 'ranks on those cores',
    cpu_quota: 'CPU quota, in cores',
    times_last: 'times it arrived last',
    timeout: 'hang timeout, in seconds',
    followers: 'ranks that died after it',
    place: 'raised at',
  }),
);

// A key ends in its unit, or in what that is a rate of.
function evidenceRow(kind, [name, value]) {
  const [, stem, unit] = name.match(/^(?:(.+)_)?(seconds|share|bytes)(?:_per_\w+)?$/) ?? [];
  const format = typeof value === 'number' && {seconds: formatSeconds, share: formatShare, bytes: formatBytes}[unit];
  const label =
    EVIDENCE_LABELS.get(`${kind}.${name}`) ?? EVIDENCE_LABELS.get(name) ?? inWords((format && stem) || name);
  return [label, format ? format(value, 4) : formatValue(value)];
}

function evidenceList({kind, evidence}) {
  return factList(
    Object.entries(evidence)
      .filter(([, value]) => value !== null)
      .map(each => evidenceRow(kind, each)),
  );
}

function costOf({kind, is_fatal: isFatal, lost_share: share, lost_seconds: seconds, evidence}) {
  if (kind === 'hang') return h('div.cost', h('b', formatDuration(evidence.seconds)), 'without progress');
  // A crash's share is of a different whole than a slowdown's, and would mislead beside it.
  if (isFatal) return h('div.cost');
  const length = isKnown(seconds) && formatDuration(seconds);
  if (!isKnown(share)) return h('div.cost', length && [h('b', length), 'lost']);
  const percent = share < 0.005 ? '<1%' : formatShare(share, 2);
  return h('div.cost', h('b', percent), 'of training time lost', length && h('span', `${length} in all`));
}

function hotspotView({first_line: text, hotspots: [{place, file}]}) {
  const words = text.trim().replace(/\n +(?=calling)/, ', ');
  const hasPlace = words.startsWith(place);
  return h(
    'p.hotspot',
    {title: file},
    hasPlace && h('code', place),
    unbroken(words.slice(hasPlace ? place.length + 1 : 0)),
  );
}

function findingView(finding, isFirst, buttons) {
  const [headline, detail] = [finding.headline, finding.detail].map(unbroken);
  const label = findingLabel(finding);
  return h(
    isFirst ? 'div.finding.first' : 'div.finding',
    {'data-kind': finding.kind},
    h(
      'div.words',
      isFirst && [h('p.kind', label), h('h1', headline)],
      h('p', !isFirst && [h('b', `${label}. `), headline, ' '], detail, ' ', h('span.advice', finding.advice)),
      finding.lines?.first_line && hotspotView(finding.lines),
      h('div.actions', buttons, folded('Figures', evidenceList(finding))),
    ),
    costOf(finding),
  );
}

function detailOf({detail, emphasis}) {
  return [unbroken(detail), emphasis && [' ', h('b', emphasis)]];
}

// Stands in the place of a first finding.
export function bannerView(banner, aside) {
  const words = h('div.words', h('p.kind', banner.kind), h('h1', unbroken(banner.headline)), h('p', detailOf(banner)));
  return h('div.finding.first', words, aside);
}

export function verdictBox({tone, remarks}, ...content) {
  return h(tone ? `div.verdict.${tone}` : 'div.verdict', content, remarks && h('p.remarks', remarks));
}

const FIRST_FINDINGS = 3;

// `highlight` shows a finding on the heat map, and is told whether the user asked for it.
// `showLines` shows the stacks of one that has `lines`.
export function verdictView({verdict, findings}, highlight, showLines) {
  const restart = verdict.restart && h('p.restart', h('b', verdict.restart.headline), ' ', detailOf(verdict.restart));
  if (verdict.banner) return verdictBox(verdict, bannerView(verdict.banner), restart);
  const choose = (finding, isAsked) => {
    for (const [each, button] of buttons) button.setAttribute('aria-current', each === finding);
    highlight(finding, isAsked);
  };
  const onMap = findings.filter(finding => highlight && finding.is_on_map);
  const buttonOf = finding => h('button.show', {onclick: () => choose(finding, true)}, 'Show on the map');
  const buttons = new Map(onMap.map(finding => [finding, buttonOf(finding)]));
  if (onMap.length > 0) choose(onMap[0], false);
  const linesButton = each => each.lines && h('button.lines', {onclick: () => showLines(each)}, 'Show its lines');
  const views = findings.map((each, index) => findingView(each, index === 0, [buttons.get(each), linesButton(each)]));
  const rest = views.splice(FIRST_FINDINGS);
  return verdictBox(
    verdict,
    verdict.failure && h('p.failure', verdict.failure),
    restart,
    views,
    folded(counted(rest.length, 'more finding'), rest),
  );
}
