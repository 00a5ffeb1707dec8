// A table that sorts by any column and filters by its texts.

import {fill, h, swatch} from './dom.js';
import {formatCount, formatRank, isKnown} from './format.js';
import {largest} from './math.js';

const FIRST_ROWS = 10;
const MORE_ROWS = 300;

// `title`, a function of the row, says more than the cell.
export function textColumn(label, get, more = {}) {
  return {label, get, isText: true, ...more};
}

// With `bar`, a colour's name or a function of the row that gives one, cells show their size.
export function numberColumn(label, get, format, more = {}) {
  return {label, get, format, ...more};
}

function tableCell(column, row, most) {
  const value = column.get(row);
  if (column.isText) {
    const name = column.colour?.(row);
    return h(
      column.isWide ? 'td.text.wide' : 'td.text',
      {title: column.title?.(row) ?? value},
      name && swatch(name),
      value,
    );
  }
  const name = typeof column.bar === 'function' ? column.bar(row) : column.bar;
  const width = (100 * Math.abs(value)) / most;
  const bar = name && h('span.meter', h('i', {style: `width: ${width || 0}%; background: var(--${name})`}));
  return h('td', {title: column.format(value, 7)}, column.format(value), bar);
}

// `count` is how many rows there were before the page's limit. Empty columns are left out.
export function dataTable(title, allColumns, rows, count = rows.length) {
  if (rows.length === 0) return null;
  const hasValue = (column, row) => (column.isText ? column.get(row) : isKnown(column.get(row)));
  const columns = allColumns.filter(column => column && rows.some(row => hasValue(column, row)));
  const most = columns.map(column => column.bar && largest(rows.map(row => Math.abs(column.get(row)))));
  const state = {
    column: null,
    sign: 1,
    filter: '',
    limit: rows.length <= FIRST_ROWS + 6 ? Infinity : FIRST_ROWS,
  };
  const body = h('tbody');
  const foot = h('p.foot', {'aria-live': 'polite'});

  // What is unknown comes last either way.
  const order = (first, second) => {
    const {column, sign} = state;
    const [a, b] = [first, second].map(column.get);
    if (column.isText) return sign * a.localeCompare(b, 'en', {numeric: true});
    return isKnown(a) && isKnown(b) ? sign * (a - b) : +isKnown(b) - +isKnown(a);
  };
  const matches = row => {
    const searched = columns.filter(column => column.isText || column.isSearched);
    const text = searched
      .map(column => column.get(row))
      .join(' ')
      .toLowerCase();
    return state.filter.split(/\s+/).every(word => text.includes(word));
  };
  const showMore = () => {
    state.limit += MORE_ROWS;
    update();
    body.parentElement.parentElement.focus({preventScroll: true});
  };
  const update = () => {
    const found = state.filter ? rows.filter(matches) : [...rows];
    if (state.column) found.sort(order);
    const shown = found.slice(0, state.limit);
    const rest = found.length - shown.length;
    fill(
      body,
      shown.map(row =>
        h(
          'tr',
          columns.map((each, at) => tableCell(each, row, most[at])),
        ),
      ),
    );
    fill(
      foot,
      found.length === 0 && 'Nothing matches. ',
      rest > 0 && h('button', {onclick: showMore}, `Show ${formatCount(Math.min(rest, MORE_ROWS))} more`),
      count > rows.length && ` The page has the first ${rows.length} of ${formatCount(count)}; --json has all.`,
    );
  };
  const heads = columns.map(column => {
    const sort = () => {
      state.sign = state.column === column ? -state.sign : column.isText || column.isSearched ? 1 : -1;
      state.column = column;
      for (const each of heads) each.removeAttribute('aria-sort');
      head.setAttribute('aria-sort', state.sign > 0 ? 'ascending' : 'descending');
      update();
    };
    const head = h(
      column.isText ? 'th.text' : column.bar ? 'th.metered' : 'th',
      {scope: 'col'},
      h('button', {onclick: sort}, column.label),
    );
    return head;
  });
  const oninput = event => {
    state.filter = event.target.value.toLowerCase().trim();
    update();
  };
  update();
  const filter =
    rows.length > 3 && h('input', {type: 'search', placeholder: 'Filter', 'aria-label': `Filter ${title}`, oninput});
  return h(
    'div.table',
    h('div.bar', h('h3', title), filter),
    h(
      'div.scroll',
      {tabindex: -1},
      h(
        'table',
        {'aria-label': title, style: `--wide: ${Math.max(100 - 10 * columns.length, 30)}%`},
        h('thead', h('tr', heads)),
        body,
      ),
    ),
    foot,
  );
}

export function rankColumn(ranks) {
  return numberColumn('rank', place => ranks.numbers[place], formatRank, {isSearched: true});
}
