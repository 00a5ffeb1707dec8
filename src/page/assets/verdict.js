// The first screen: what is wrong, what it costs, and the job's headline figures.

const FATAL_KINDS = ['crash', 'hang'];

// A kind that is not here is shown by its name.
const KIND_LABELS = new Map([
  ['exposed_comm', 'Exposed communication'],
  ['gc_pause', 'Garbage collection pause'],
  ['missing_rank', 'Missing ranks'],
]);

function kindLabel(kind) {
  return KIND_LABELS.get(kind) ?? capitalised(inWords(kind));
}

// [first sentence, the rest]
function splitSentences(sentences) {
  const text = unbroken(sentences);
  const end = text.search(/(?<=[.!?])\s+(?=[A-Z0-9])/);
  return end < 0 ? [text.trim(), ''] : [text.slice(0, end), text.slice(end).trim()];
}

// Traces are often kept for a few ranks, so those absent are no fault.
function shownFindings({findings, job}) {
  return findings.filter(finding => !(job.is_imported && finding.kind === 'missing_rank'));
}

// One that names no rank is of them all. A rank that was not recorded has no row.
function hasEvidenceOnMap(report, {ranks}) {
  return Boolean(report.heat_map) &&
      (ranks.length === 0 || report.ranks.placesOf(ranks).length > 0);
}

function formatValue(value) {
  return typeof value === 'number' ? formatNumber(value, EXACT) : String(value);
}

// Keys end in their units.
function evidenceRow({name, value}) {
  const [, stem, unit] = name.match(/^(.+)_(seconds|share|bytes)$/) ?? [];
  const format = {seconds: formatSeconds, share: formatShare, bytes: formatBytes}[unit];
  return format && typeof value === 'number' ? [inWords(stem), format(value, 4)] :
                                               [inWords(name), formatValue(value)];
}

function costOf({lost_share: share}) {
  if (!isKnown(share)) return h('div.cost');
  return h('div.cost', h('b', share < 0.005 ? '<1%' : formatShare(share, 2)), 'of the time lost');
}

// `choose` highlights a finding; `buttons` gets those that call it.
function findingView(report, finding, isFirst, choose, buttons) {
  const [headline, rest] = splitSentences(finding.message);
  const button = hasEvidenceOnMap(report, finding) &&
      h('button.show', {onclick: () => choose(finding, true), 'aria-pressed': false},
        'Show on the map');
  if (button) buttons.set(finding, button);
  const evidence = factList(finding.evidence.map(evidenceRow));
  return h(
      isFirst ? 'div.finding.first' : 'div.finding', {'data-kind': finding.kind},
      h('div.words', isFirst ? [h('p.kind', kindLabel(finding.kind)), h('h1', headline)] : null,
        h('p', !isFirst && [h('b', `${kindLabel(finding.kind)}. `), headline, ' '], rest, ' ',
          h('span.advice', finding.advice)),
        h('div.actions', button, folded('Figures', evidence))),
      costOf(finding));
}

function hasFailed({job}) {
  return Boolean(job.exit_code) && !job.was_interrupted;
}

function quietVerdict(report) {
  const {remarks} = report;
  const fallback = report.attempts ?
      'Nothing stands out.' :
      'Telemetry files have statistics alone, from which no cause can be named.';
  const [headline, rest] = splitSentences(remarks[0] ?? fallback);
  const words =
      h('div.words', h('p.kind', hasFailed(report) ? 'Failed' : 'No finding'), h('h1', headline),
        h('p', [rest, ...remarks.slice(1)].join(' ')));
  return h(hasFailed(report) ? 'div.verdict.bad' : 'div.verdict', h('div.finding.first', words));
}

const FIRST_FINDINGS = 3;

// `highlight` is given the finding whose evidence is wanted, or null, and whether someone asked.
function verdictView(report, highlight) {
  const findings = shownFindings(report);
  if (findings.length === 0) return quietVerdict(report);
  const buttons = new Map();
  let chosen = null;
  const choose = (finding, isAsked) => {
    chosen = finding === chosen ? null : finding;
    buttons.forEach((button, each) => button.setAttribute('aria-pressed', each === chosen));
    highlight(chosen, isAsked);
  };
  const views =
      findings.map((each, index) => findingView(report, each, index === 0, choose, buttons));
  if (buttons.size > 0) choose(buttons.keys().next().value, false);
  // That the command failed is said first, where no finding says why.
  const isUnexplained =
      hasFailed(report) && !findings.some(each => FATAL_KINDS.includes(each.kind));
  const remarks = report.remarks.slice(isUnexplained ? 1 : 0);
  return h(
      'div.verdict.bad', isUnexplained && h('p.failure', report.remarks[0]),
      views.slice(0, FIRST_FINDINGS),
      folded(counted(views.length - FIRST_FINDINGS, 'more finding'), views.slice(FIRST_FINDINGS)),
      remarks.length > 0 && h('p.remarks', remarks.join(' ')));
}
