// The report's sections. `run` is null for a program that was not timed.

const data = JSON.parse(document.getElementById('data').textContent, keepDigits);
const { chip, memory, run } = data;
const PHASES = ['compute', 'exchange', 'sync', 'control', 'host', 'link'];
const tilesOverLimit = memory.per_tile_bytes.filter((used) => used > memory.limit_bytes).length;

// With several IPUs, the figures by tile are those of the fullest.
const ofIpu = 'ipu' in memory.fullest ? ` of IPU ${memory.fullest.ipu}` : '';

const nameColumn = (title) => ({ title, value: (row) => row.name, show: breakable });
const numberColumn = (title, key, about, show = grouped) => ({ title, about, show, value: (row) => row[key] });
const shareColumn = (key, whole) => numberColumn('Share', key, '', (part) => [percent(part / whole), meter(part / whole)]);

function header() {
  const factors = [data.replicas, data.ipus].filter((count) => count > 1).map((count) => `${count} × `);
  const target = `${factors.join('')}${chip.name}, ${counted(chip.tiles, 'tile')} at ${chip.clock}`;
  const params = Object.entries(data.params).map(([name, value]) => `${name} = ${value}`);
  const card = (title, figure, note, style = '') => html('div', { class: `card ${style}` }, quiet(title), html('b', {}, figure), quiet(note));
  const fullness = `${percent(memory.max_tile_bytes / memory.limit_bytes)} of ${bytes(memory.limit_bytes)}, on tile ${memory.fullest.tile}${ofIpu}`;
  const used = sum(memory.per_tile_bytes);
  const cards = [
    run && card('Cycles', run.exact_total, run.duration),
    run && card(`Tiles${ofIpu} computing`, percent(sum(run.busy) / chip.tiles / run.cycles.total), 'on average over the run'),
    card('Fullest tile', bytes(memory.max_tile_bytes), fullness, tilesOverLimit ? 'bad' : ''),
    card(`All tiles${ofIpu}, at their peaks`, bytes(used), `${percent(used / chip.tiles / memory.limit_bytes)} of the chip's memory`),
    run && card('Exchanged', bytes(run.exchanged_bytes), 'between tiles'),
  ];
  const about = html('p', { class: 'quiet' }, [target, ...params].join(' · '));
  return html('header', {}, html('h1', {}, 'ipusim report'), about, html('div', { class: 'cards' }, cards));
}

function outOfMemory() {
  const excess = counted(memory.max_tile_bytes - memory.limit_bytes, 'byte');
  return panel(
    { id: 'out-of-memory', title: 'This program does not fit', style: 'wide bad' },
    html('p', {}, `Tile ${memory.fullest.tile}${ofIpu} needs ${excess} more than it has. `,
      `Over the limit: ${grouped(tilesOverLimit)} of ${counted(chip.tiles, 'tile')}.`, run && ' It was timed as if it did fit.'),
    memory.suggestions && [html('h3', {}, 'Each of these makes it fit'), list(memory.suggestions.map(prose))],
  );
}

function phases() {
  const about = 'What the critical tile does. Between two barriers, that is the last tile to arrive.';
  return panel({ id: 'phases', title: 'Phases', about }, stack(PHASES.map((phase) => [phase, phase, run.cycles[phase]])));
}

function evidence() {
  const sources = { measured: 'measured on silicon', vendor: "vendor's estimates", inferred: 'inferred' };
  const parts = Object.entries(sources).map(([source, name]) => [source, name, run.evidence[source]]);
  return panel({ id: 'evidence', title: 'Evidence', about: 'The same cycles, by what their timing parameters rest on.' }, stack(parts));
}

function ipus() {
  const columns = [
    nameColumn('IPU'),
    { title: 'Stages', value: (ipu) => ipu.stages.join(', '), show: String },
    numberColumn('Busy', 'busy_cycles', 'Cycles in which it waits neither for other IPUs nor for transfers off the chip.'),
    shareColumn('busy_cycles', run.cycles.total),
    numberColumn('Fullest tile', 'max_tile_bytes', '', bytes),
    { ...shareColumn('max_tile_bytes', memory.limit_bytes), title: 'Full' },
  ];
  const rows = run.ipus.map((ipu) => ({ ...ipu, name: `IPU ${ipu.ipu}` }));
  const about = 'The IPUs of one replica. The busiest sets the rate.';
  return panel({ id: 'ipus', title: 'IPUs', about, style: 'wide' }, table(rows, columns, { sortBy: 'Busy' }));
}

function advice() {
  const stake = (cycles) => ` ${counted(cycles, 'cycle')}${run ? `, ${percent(cycles / run.cycles.total)}` : ''}`;
  const items = data.advice.map(({ step, cycles, message }) => [html('b', {}, step), quiet(stake(cycles)), html('br', {}), ...prose(message)]);
  const about = items.length ? 'Avoidable costs, with the cycles at stake.' : 'No large avoidable cost was found.';
  return panel({ id: 'advice', title: 'Advice', about, style: 'wide' }, items.length > 0 && list(items));
}

function warnings() {
  const items = data.warnings.map(({ code, message }) => [...prose(`${message} `), html('code', { class: 'quiet' }, code)]);
  return panel({ id: 'warnings', title: 'Warnings', style: 'wide' }, list(items));
}

function steps() {
  const columns = [
    nameColumn('Step'),
    { title: 'Phase', value: (step) => step.kind, show: (phase) => [swatch(phase), phase] },
    run && numberColumn('Count', 'count'),
    run && numberColumn('Critical', 'critical_cycles', 'Cycles on the critical tile. These add up to the total.'),
    run && shareColumn('critical_cycles', run.cycles.total),
    numberColumn('Slowest', 'cycles', 'Cycles on its slowest tile. Steps can overlap.'),
    numberColumn('Mean', 'mean_cycles', 'Mean cycles on the tiles that take part.'),
    {
      title: 'Imbalance',
      about: 'The slowest tile over the mean. 1.00 is perfectly even.',
      value: (step) => (step.mean_cycles ? step.cycles / step.mean_cycles : 1),
      show: (ratio) => `${ratio.toFixed(2)}×`,
    },
    numberColumn('Tiles', 'active_tiles', 'The tiles that take part.'),
    numberColumn('Bytes', 'bytes', 'What it moves.', (count) => (count ? bytes(count) : '')),
  ];
  const filter = html('input', { type: 'search', placeholder: 'Filter by name', 'aria-label': 'Filter the steps by name' });
  const about = `${run ? 'Cycles over all executions' : 'Cycles of one execution'}. Click a heading to sort.`;
  const rows = table(data.steps, columns.filter(Boolean), { sortBy: run ? 'Critical' : 'Slowest', filter });
  return panel({ id: 'steps', title: 'Steps', about, control: filter, style: 'wide' }, rows);
}

function scopes() {
  const columns = [nameColumn('Scope'), numberColumn('Count', 'count'), numberColumn('Cycles', 'cycles'), shareColumn('cycles', run.cycles.total)];
  const about = 'Ops that hold other ops, with all that is inside them.';
  return panel({ id: 'scopes', title: 'Scopes', about, style: 'wide' }, table(run.scopes, columns, { sortBy: 'Cycles', shown: 6 }));
}

// A rectangle for each tile. Tiles that share a position, as those of one island do, split it between them.
function placeTiles(width, height) {
  const sharers = new Map();
  const ranks = chip.positions.map(String).map((place) => sharers.set(place, (sharers.get(place) ?? 0) + 1).get(place) - 1);
  const across = Math.ceil(Math.sqrt(largest(ranks) + 1));
  const down = Math.ceil((largest(ranks) + 1) / across);
  const [columns, rows] = [0, 1].map((axis) => largest(chip.positions.map((position) => position[axis])) + 1);
  const [wide, high] = [Math.min(90, width / columns), Math.min(60, height / rows)];
  const [tileWide, tileHigh] = [(0.92 * wide) / across, (0.9 * high) / down];
  const boxes = chip.positions.map(([column, row], tile) => ({
    x: column * wide + (ranks[tile] % across) * tileWide,
    y: row * high + Math.floor(ranks[tile] / across) * tileHigh,
    width: 0.96 * tileWide,
    height: 0.94 * tileHigh,
  }));
  return { boxes, viewBox: `0 0 ${columns * wide} ${rows * high}` };
}

function chipMap() {
  const { boxes, viewBox } = placeTiles(600, 420);
  const describe = (tile) =>
    `Tile ${tile}\n${bytes(memory.per_tile_bytes[tile])} at its peak` +
    (run ? `\ncomputes for ${counted(run.busy[tile], 'cycle')} (${percent(run.busy[tile] / run.cycles.total)})` : '');
  const cells = boxes.map((box, tile) => svg('rect', { ...box, tip: () => describe(tile) }));
  const legend = html('div', {});

  const views = [{ name: 'Memory', values: memory.per_tile_bytes, show: bytes, limit: memory.limit_bytes }];
  if (run) views.push({ name: 'Busy time', values: run.busy, show: (cycles) => counted(cycles, 'cycle'), limit: Infinity });
  const buttons = views.map((view) => html('button', { onclick: () => colourBy(view) }, view.name));

  function colourBy(view) {
    const high = Math.min(largest(view.values), view.limit);
    const low = view.values.reduce((a, b) => Math.min(a, b), high);
    const colour = (value) => (value > view.limit ? 'var(--bad)' : heat((value - low) / (high - low)));
    cells.forEach((cell, tile) => { cell.style.fill = colour(view.values[tile]); });
    buttons.forEach((button, i) => { button.ariaPressed = views[i] === view; });
    const over = largest(view.values) > view.limit && html('span', {}, swatch('bad'), 'over the limit');
    legend.replaceChildren(build(scale(view.show(low), view.show(high)), {}, [over]));
  }

  colourBy(views[0]);
  const map = svg('svg', { viewBox, role: 'img', 'aria-label': 'Map of the tiles' }, cells);
  const about = `Each tile${ofIpu} where it sits on the die. Point at one for its figures.`;
  return panel({ id: 'chip', title: 'The chip', about, control: run && html('div', {}, buttons) }, map, legend);
}

function fullestTile() {
  const { tile, step, by_kind, by_tensor } = memory.fullest;
  const parts = (title, sizes) => {
    const rows = Object.entries(sizes).map(([name, size]) => ({ name, size })).filter(({ size }) => size > 0);
    const columns = [nameColumn(title), numberColumn('Size', 'size', '', bytes), shareColumn('size', memory.max_tile_bytes)];
    return rows.length > 0 && html('div', { class: 'more' }, table(rows, columns, { sortBy: 'Size', shown: 6 }));
  };
  const about = `Tile ${tile}${ofIpu}, at its peak${step && ` in ${step}`}.`;
  return panel({ id: 'fullest', title: 'The fullest tile', about }, parts('Kind', by_kind), parts('Tensor', by_tensor));
}

function memoryOverProgram() {
  const [LEFT, TOP, WIDTH, HEIGHT] = [70, 10, 1120, 160];
  const peak = Math.max(1, largest(data.live.map(([, used]) => used)));
  // Far below the limit, the shape matters more than the headroom.
  const top = peak > memory.limit_bytes / 2 ? Math.max(peak, memory.limit_bytes) : peak;
  const x = (index) => LEFT + (WIDTH * index) / data.live.length;
  const y = (used) => TOP + HEIGHT * (1 - used / top);
  const level = (used, style) => svg('line', { class: style, x1: LEFT, x2: LEFT + WIDTH, y1: y(used), y2: y(used) });
  const label = (x, y, anchor, text) => svg('text', { x, y, 'text-anchor': anchor }, text);
  const outline = data.live.map(([, used], i) => `V${y(used).toFixed(1)}H${x(i + 1).toFixed(2)}`).join('');

  const frame = svg('rect', { x: LEFT, y: TOP, width: WIDTH, height: HEIGHT, fill: 'transparent' });
  frame.tip = (event) => {
    const { left, width } = frame.getBoundingClientRect();
    const point = data.live[Math.floor(((event.clientX - left) / width) * data.live.length)];
    return point && `${point[0]}\n${bytes(point[1])} live`;
  };
  const chart = svg(
    'svg', { viewBox: '0 0 1200 192', role: 'img', 'aria-label': 'Live memory by step' },
    [0, top / 2, top].flatMap((used) => [level(used, 'rule'), label(LEFT - 8, y(used) + 4, 'end', bytes(used))]),
    svg('path', { class: 'area', d: `M${LEFT} ${y(0)}${outline}V${y(0)}Z` }),
    top >= memory.limit_bytes && [level(memory.limit_bytes, 'limit'), label(LEFT + 6, y(memory.limit_bytes) + 14, 'start', 'limit')],
    label(LEFT, 188, 'start', 'first step'), label(LEFT + WIDTH, 188, 'end', 'last step'), frame,
  );
  const about = `What is live on tile ${memory.fullest.tile}${ofIpu} in each step, in the program's order, with a loop's body once. Point at a step for its name.`;
  return panel({ id: 'live', title: 'Memory over the program', about, style: 'wide' }, chart);
}

function traffic() {
  const { group_tiles: size, cells } = data.traffic;
  const [LEFT, SIDE] = [56, 340];
  const groups = Math.ceil(chip.tiles / size);
  const pitch = SIDE / groups;
  const tiles = (group) => (size === 1 ? `tile ${group}` : `tiles ${group * size}:${Math.min(chip.tiles, (group + 1) * size)}`);
  const most = largest(cells.map(([, , count]) => count));
  const least = cells.reduce((low, [, , count]) => Math.min(low, count), most);
  const level = (count) => (most > least ? 0.2 + (0.8 * Math.log(count / least)) / Math.log(most / least) : 1);
  const cell = ([from, to, count]) => svg('rect', {
    x: LEFT + to * pitch, y: 4 + from * pitch, width: pitch * 0.92, height: pitch * 0.92,
    style: `fill: ${heat(level(count))}`, tip: () => `${bytes(count)}\nfrom ${tiles(from)} to ${tiles(to)}`,
  });
  const ticks = [...new Set([0, groups >> 2, groups >> 1, (3 * groups) >> 2, groups - 1])].flatMap((group) => [
    svg('text', { x: LEFT - 6, y: 8 + (group + 0.5) * pitch, 'text-anchor': 'end' }, `${group * size}`),
    svg('text', { x: LEFT + (group + 0.5) * pitch, y: SIDE + 20, 'text-anchor': 'middle' }, `${group * size}`),
  ]);
  const matrix = svg(
    'svg', { viewBox: `0 0 ${2 * LEFT + SIDE} ${SIDE + 40}`, style: 'max-height: 380px', role: 'img', 'aria-label': 'Traffic between tiles' },
    svg('rect', { class: 'rule', x: LEFT - 1, y: 3, width: SIDE + 1, height: SIDE + 1, fill: 'none' }), cells.map(cell), ticks,
    svg('text', { x: LEFT + SIDE / 2, y: SIDE + 36, 'text-anchor': 'middle' }, 'to tile'),
    svg('text', { transform: `translate(12 ${SIDE / 2}) rotate(-90)`, 'text-anchor': 'middle' }, 'from tile'),
  );
  const about = `Bytes between ${size === 1 ? 'tiles' : `groups of ${size} tiles`}, ${run ? 'over the run' : 'with each step once'}, on a log scale.`;
  const columns = [nameColumn('Step'), numberColumn('From', 'from', '', String), numberColumn('To', 'to', '', String), numberColumn('Size', 'bytes', '', bytes)];
  return [
    panel({ id: 'traffic', title: 'Tile-to-tile traffic', about }, matrix, scale(bytes(least), bytes(most))),
    panel({ id: 'transfers', title: 'Largest transfers', about: 'The largest in each exchange, from one tile to another.' },
      table(data.traffic.largest, columns, { sortBy: 'Size' })),
  ];
}

const noTraffic = () => panel({ id: 'traffic', title: 'Tile-to-tile traffic', about: 'No bytes move between tiles.', style: 'wide' });
const time = [steps(), run?.scopes.length > 0 && scopes()];
const space = [chipMap(), fullestTile(), data.live.length > 0 && memoryOverProgram()];
const sections = [
  header(),
  tilesOverLimit > 0 && outOfMemory(),
  run && [phases(), evidence()],
  run && data.ipus > 1 && ipus(),
  data.warnings.length > 0 && warnings(),
  (run || data.advice.length > 0) && advice(),
  tilesOverLimit > 0 ? [...space, ...time] : [...time, ...space],
  data.traffic.cells.length > 0 ? traffic() : noTraffic(),
  html('footer', {}, `Simulated by ipusim, with timing model ${data.timing_model}.`),
];
document.querySelector('main').replaceChildren(...sections.flat().filter(Boolean));
