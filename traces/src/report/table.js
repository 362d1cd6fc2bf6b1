// Tables that sort, filter and fold. Only the rows in view are ever built.
//
// A column has a `title` and a `value` to sort by. It may say how to `show` that, and have a word `about` it.
// One that is `extra` is left out on a narrow screen, until it is asked for.

const nameColumn = (title) => ({ title, value: (row) => row.name, show: breakable, isText: true });
const numberColumn = (title, key, about, show = grouped) => ({ title, about, show, value: (row) => row[key] });
const shareColumn = (key, whole) => numberColumn('Share', key, '', (part) => [percent(part / whole), meter(part / whole)]);
const extra = (column) => ({ ...column, extra: true });

const columnStyle = (column) => `${column.isText ? 'text' : ''} ${column.extra ? 'extra' : ''}`;

// A row of totals lacks the figures that do not add up.
function tableRow(row, columns) {
  const content = (column, value) => value !== undefined && (column.show ?? String)(value, row);
  return html('tr', {}, columns.map((column) => html('td', { class: columnStyle(column) }, content(column, column.value(row)))));
}

function tableFrame(columns, heads, sections, buttons = []) {
  const grid = html('table', {}, html('thead', {}, html('tr', {}, heads)), sections);
  const widen = html('button', { class: 'narrow-only', 'aria-pressed': false }, 'All columns');
  widen.onclick = () => { widen.ariaPressed = grid.classList.toggle('all-columns'); };
  return [html('div', { class: 'scroll' }, grid), html('div', { class: 'buttons more' }, buttons, columns.some((column) => column.extra) && widen)];
}

// `filter` is an input, which is matched against the rows' names. `totals` makes a last row from those that match.
function table(rows, columns, { sortBy, firstPage = 12, filter, totals }) {
  const [PAGE, SLACK] = [100, 3];
  const names = new Intl.Collator('en', { numeric: true });
  let key = columns.find((column) => column.title === sortBy);
  let [descending, shown, order] = [true, firstPage, []];
  const searched = rows.map((row) => (filter ? row.name.toLowerCase() : ''));

  function sort() {
    const compare = key.isText ? names.compare : (a, b) => a - b;
    const values = rows.map(key.value);
    order = [...rows.keys()].sort((a, b) => (descending ? -1 : 1) * compare(values[a], values[b]));
    heads.forEach((head, i) => { head.ariaSort = columns[i] !== key ? null : descending ? 'descending' : 'ascending'; });
    draw(shown);
  }

  function sortOn(column) {
    descending = column === key ? !descending : !column.isText;
    key = column;
    sort();
  }

  function draw(wantedRows) {
    shown = wantedRows;
    const wanted = filter?.value.trim().toLowerCase() ?? '';
    // Tens of thousands of rows are read far faster as they lie in memory than in their sorted order.
    const isMatch = searched.map((name) => name.includes(wanted));
    const matches = rows.filter((_, place) => isMatch[place]);
    const count = matches.length <= shown + SLACK ? matches.length : shown;
    body.replaceChildren(...order.filter((place) => isMatch[place]).slice(0, count).map((place) => tableRow(rows[place], columns)));
    foot.replaceChildren(...(totals && matches.length > 0 ? [tableRow(totals(matches), columns)] : []));
    nothing.textContent = wanted && matches.length === 0 ? `No name contains “${filter.value.trim()}”.` : '';
    more.hidden = count === matches.length;
    more.textContent = `Show more (${grouped(matches.length - count)} left)`;
    fewer.hidden = shown === firstPage;
  }

  const heads = columns.map((column) =>
    html('th', { class: columnStyle(column), tip: () => column.about }, html('button', { onclick: () => sortOn(column) }, column.title)));
  const [body, foot, nothing] = [html('tbody', {}), html('tfoot', {}), html('span', { role: 'status' })];
  // A button that hides itself hands the keyboard's focus on, which also keeps the table in view.
  const more = html('button', { onclick: () => { draw(shown + PAGE); if (more.hidden) fewer.focus({ preventScroll: true }); } });
  const fewer = html('button', { onclick: () => { draw(firstPage); more.focus(); } }, 'Show fewer');
  if (filter) filter.oninput = () => draw(firstPage);
  sort();
  return tableFrame(columns, heads, [body, foot], [more, fewer, filter && nothing]);
}

// A node has a `name`, a list of `children`, and `isOpen`. The first column is the tree's own.
function treeTable(roots, title, figures) {
  function label(name, { node, depth }) {
    const toggle = () => {
      node.isOpen = !node.isOpen;
      draw();
      node.button.focus();
    };
    node.button = node.children.length > 0 && html('button', { class: 'fold', 'aria-expanded': Boolean(node.isOpen), onclick: toggle }, name);
    return html('div', { class: 'branch', style: `--depth: ${depth}` }, node.button || html('div', { class: 'leaf' }, name));
  }

  const columns = [{ ...nameColumn(title), show: label }, ...figures];
  const rowsOf = (nodes, depth) =>
    nodes.flatMap((node) => [tableRow({ ...node, node, depth }, columns), ...(node.isOpen ? rowsOf(node.children, depth + 1) : [])]);
  const body = html('tbody', {});
  const draw = () => body.replaceChildren(...rowsOf(roots, 0));
  draw();
  return tableFrame(columns, columns.map((column) => html('th', { class: columnStyle(column) }, column.title)), body);
}
