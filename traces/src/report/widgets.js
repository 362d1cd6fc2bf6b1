// The page's building blocks. Strings only ever become text nodes.
'use strict';

// A number is exact only to 2^53, so a larger count keeps its digits beside it.
const keepDigits = (key, value, { source = '' } = {}) =>
  (/^\d{16,}$/.test(source) ? Object.assign(Object(value), { exact: BigInt(source) }) : value);

const grouped = (number) => (number.exact ?? number).toLocaleString('en-US', { maximumFractionDigits: 0 });
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;
const percent = (fraction) => `${(100 * (fraction || 0)).toFixed(1)}%`;
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const heat = (fraction) => `color-mix(in oklab, var(--hot) ${percent(fraction)}, var(--cold))`;

function bytes(count) {
  const power = Math.floor(Math.log2(Math.max(count, 1)) / 10);
  return power ? `${(count / 1024 ** power).toFixed(1)} ${'KMGTPE'[power - 1]}iB` : `${Math.round(count)} B`;
}

// Besides attributes, `onclick` and the like take a handler, and `tip` a function of the pointer's event.
function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === 'function') node[name] = value;
    else node.setAttribute(name, value);
  }
  for (const child of children.flat()) if (child) node.append(child);
  return node;
}

const html = (tag, attributes, ...children) => build(document.createElement(tag), attributes, children);
const SVG = document.querySelector('svg').namespaceURI;
const svg = (tag, attributes, ...children) => build(document.createElementNS(SVG, tag), attributes, children);

const quiet = (text) => html('span', { class: 'quiet' }, text);
const prose = (text) => text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? html('code', {}, part) : part));
const breakable = (name) => name.split(/(?<=\/)/).flatMap((part) => [part, html('wbr', {})]);
const list = (items) => html('ul', {}, items.map((item) => html('li', {}, item)));
const swatch = (colour) => html('span', { class: 'swatch', style: `background: var(--${colour})` });
const meter = (fraction) => html('span', { class: 'meter' }, html('i', { style: `width: ${percent(fraction)}` }));
const scale = (low, high) => html('div', { class: 'scale quiet' }, low, html('i', {}), high);

function panel({ id, title, about, control, style = '' }, ...children) {
  const heading = html('div', { class: 'title' }, html('h2', {}, title), control);
  return html('section', { id, class: style }, heading, about && html('p', { class: 'quiet' }, about), ...children);
}

// One bar, split into `[colour, name, cycles]` parts, with its legend.
function stack(parts) {
  const total = sum(parts.map(([, , cycles]) => cycles));
  const shown = parts.filter(([, , cycles]) => cycles > 0);
  const piece = ([colour, name, cycles]) =>
    html('div', { style: `flex: ${cycles / total}; background: var(--${colour})`, tip: () => `${name}: ${counted(cycles, 'cycle')}` });
  const entry = ([colour, name, cycles]) => html('span', {}, swatch(colour), `${name} `, html('b', {}, percent(cycles / total)));
  return [html('div', { class: 'stack' }, shown.map(piece)), html('div', { class: 'legend' }, shown.map(entry))];
}

// A column has a `title`, a `value` to sort by, and optionally how to `show` it and a word `about` it.
function table(rows, columns, { sortBy, shown = 12, filter }) {
  const [PAGE, SLACK] = [500, 3];
  const isText = (column) => rows.length > 0 && typeof column.value(rows[0]) === 'string';
  const align = (column) => (isText(column) ? 'text' : '');
  const names = new Intl.Collator('en', { numeric: true });
  let key = columns.find((column) => column.title === sortBy);
  let descending = true;

  const sortOn = (column) => {
    descending = column === key ? !descending : !isText(column);
    key = column;
    draw();
  };
  const heads = columns.map((column) =>
    html('th', { class: align(column), tip: () => column.about }, html('button', { onclick: () => sortOn(column) }, column.title)));
  const body = html('tbody', {});
  const more = html('button', { class: 'more', onclick: () => { shown += PAGE; draw(); } });

  function draw() {
    const wanted = filter?.value.toLowerCase() ?? '';
    const compare = isText(key) ? names.compare : (a, b) => a - b;
    const matches = rows.filter((row) => row.name.toLowerCase().includes(wanted));
    matches.sort((a, b) => (descending ? -1 : 1) * compare(key.value(a), key.value(b)));
    const cell = (row, column) => html('td', { class: align(column) }, (column.show ?? String)(column.value(row), row));
    const count = matches.length <= shown + SLACK ? matches.length : shown;
    body.replaceChildren(...matches.slice(0, count).map((row) => html('tr', {}, columns.map((column) => cell(row, column)))));
    heads.forEach((head, i) => { head.ariaSort = columns[i] !== key ? null : descending ? 'descending' : 'ascending'; });
    more.hidden = count === matches.length;
    more.textContent = `Show more (${grouped(matches.length - shown)} left)`;
  }

  if (filter) filter.oninput = draw;
  draw();
  return [html('div', { class: 'scroll' }, html('table', {}, html('thead', {}, html('tr', {}, heads)), body)), more];
}

document.addEventListener('pointermove', (event) => {
  const tip = document.getElementById('tip');
  const owner = event.composedPath().find((node) => typeof node.tip === 'function');
  tip.textContent = owner?.tip(event) ?? '';
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8)}px`;
});
