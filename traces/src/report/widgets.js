// The page's building blocks. Strings only ever become text nodes.
'use strict';

// A number is exact only to 2^53, so a larger count keeps its digits beside it.
const keepDigits = (key, value, { source = '' } = {}) =>
  (/^\d{16,}$/.test(source) ? Object.assign(Object(value), { exact: BigInt(source) }) : value);

const WHOLE_NUMBER = new Intl.NumberFormat('en-US', { maximumFractionDigits: 0 });
const grouped = (number) => WHOLE_NUMBER.format(number.exact ?? number);
const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;
const percent = (fraction) => `${(100 * (fraction || 0)).toFixed(1)}%`;
const largest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const clamp = (number, low, high) => Math.max(low, Math.min(high, number));
const heat = (fraction) => `color-mix(in oklab, var(--hot) ${percent(fraction)}, var(--cold))`;

function exactSum(rows, key) {
  let rough = 0;
  for (const row of rows) rough += row[key];
  if (rough <= Number.MAX_SAFE_INTEGER) return rough;
  return Object.assign(Object(rough), { exact: rows.reduce((total, row) => total + (row[key].exact ?? BigInt(row[key])), 0n) });
}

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
  for (const child of children.flat(Infinity)) if (child) node.append(child);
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
const meter = (fraction) => html('span', { class: 'meter' }, html('i', { style: `width: ${percent(Math.min(1, fraction))}` }));
const legend = (...entries) => html('div', { class: 'legend' }, entries);
const legendEntry = (colour, ...text) => html('span', {}, swatch(colour), text);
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
  const entry = ([colour, name, cycles]) => legendEntry(colour, `${name} `, html('b', {}, percent(cycles / total)));
  return [html('div', { class: 'stack' }, shown.map(piece)), legend(shown.map(entry))];
}

// Buttons of which one is pressed. `choose` gets its place, at first for `chosen`.
function switcher(names, choose, chosen = 0) {
  const press = (place) => {
    buttons.forEach((button, i) => { button.ariaPressed = i === place; });
    choose(place);
  };
  const buttons = names.map((name, place) => html('button', { onclick: () => press(place) }, name));
  press(chosen);
  return html('div', { class: 'buttons' }, buttons);
}

function showTip(event) {
  const tip = document.getElementById('tip');
  const owner = event.composedPath().find((node) => typeof node.tip === 'function');
  tip.textContent = owner?.tip(event) ?? '';
  tip.hidden = !tip.textContent;
  if (tip.hidden) return;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 24))}px`;
  tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8)}px`;
}

// A finger never hovers, and never leaves either.
for (const type of ['pointermove', 'pointerdown']) document.addEventListener(type, showTip);
for (const type of ['scroll', 'keydown']) document.addEventListener(type, () => { document.getElementById('tip').hidden = true; });
