// The sections on memory and on the tiles.

const kindName = (kind) => kind.replaceAll('_', ' ');

// Far below the limit, the shape matters more than the headroom.
const topOfScale = (peak) => Math.max(peak, peak > chip.tile_bytes / 2 ? chip.tile_bytes : 1);

function sizeTable(title, sizes, whole, firstPage) {
  const columns = [nameColumn(title), numberColumn('Size', 'size', '', bytes), shareColumn('size', whole)];
  const rows = sizes.map(([name, size]) => ({ name, size }));
  return rows.length > 0 && html('div', { class: 'more' }, table(rows, columns, { sortBy: 'Size', firstPage }));
}

function overfullTile({ ipu, peak, used }) {
  // What is no tensor, such as code, can be what fills a tile.
  const rest = used - sum(peak.by_tensor.map(([, size]) => size));
  return html('div', { class: 'overfull' },
    html('h3', {}, `Tile ${peak.tile}${ofIpu(ipu)} needs ${counted(used - chip.tile_bytes, 'byte')} more than it has`),
    peak.step && html('p', { class: 'quiet' }, 'At its peak, in ', breakable(peak.step)),
    sizeTable('Tensor', [...peak.by_tensor, ['(code, buffers and stacks)', rest]], used, 4));
}

function remedies() {
  const asProse = (change, index) => {
    const cycles = data.suggestion_cycles[index];
    return prose((change.includes('`') ? change : `\`${change}\``) + (cycles ? ` (${counted(cycles, 'cycle')})` : ''));
  };
  if (data.suggestions.length > 0) return [html('h3', {}, 'Each of these makes it fit'), list(data.suggestions.map(asProse))];
  // A run that was timed already has the flag that the error's help ends with.
  const remedy = run ? data.remedy.replace(/[,;] (or pass )?`--allow-oversize`.*$/, '') : data.remedy;
  return [html('h3', {}, 'What to change'), html('p', {}, prose(remedy.replace(/^./, (first) => first.toUpperCase())), '.')];
}

function outOfMemory() {
  const SHOWN_TILES = 12;
  const over = sum(ipus.map((ipu) => ipu.per_tile_bytes.filter((used) => used > chip.tile_bytes).length));
  // Each IPU's fullest comes before any IPU's second fullest.
  const tiles = ipus.flatMap((ipu) => ipu.overfull.map((peak, rank) => ({ ipu, peak, rank, used: ipu.per_tile_bytes[peak.tile] })));
  const shown = tiles.sort((a, b) => a.rank - b.rank || b.used - a.used).slice(0, SHOWN_TILES);
  return panel(
    { id: 'out-of-memory', title: `This ${model ? 'model' : 'program'} does not fit`, style: 'wide bad' },
    html('p', {}, `Over the limit: ${grouped(over)} of ${counted(ipus.length * chip.tiles, 'tile')}.`, run && ' It was timed as if it did fit.'),
    html('div', { id: 'remedies' }, remedies()),
    html('div', { class: 'columns' }, shown.map(overfullTile)),
    over > shown.length && html('p', { class: 'quiet' }, `The map of the chip shows the other ${grouped(over - shown.length)}.`),
  );
}

function memoryByKind() {
  const COLOURS = 9;
  const totals = new Map();
  for (const [kind, size] of ipus.flatMap((ipu) => ipu.fullest.by_kind)) totals.set(kind, (totals.get(kind) ?? 0) + size);
  // More colours could not be told apart, so the smallest kinds share one.
  const kinds = [...totals.keys()].sort((a, b) => totals.get(b) - totals.get(a));
  const colourOf = (kind) => (kinds.indexOf(kind) < COLOURS ? `kind-${kinds.indexOf(kind)}` : 'sync');
  const whole = topOfScale(fullestIpu.max_tile_bytes);
  const piece = ([kind, size]) =>
    html('div', { style: `width: ${(100 * size) / whole}%; background: var(--${colourOf(kind)})`, tip: () => `${kindName(kind)}: ${bytes(size)}` });
  const row = ({ number, fullest, max_tile_bytes: used }) => [
    html('span', {}, `IPU ${number}`),
    html('div', { class: 'stack' }, fullest.by_kind.toSorted(([a], [b]) => kinds.indexOf(a) - kinds.indexOf(b)).map(piece)),
    html('span', { class: used > chip.tile_bytes ? 'over' : '' }, bytes(used)),
  ];
  const entries = [...Map.groupBy(kinds, colourOf)].map(([colour, own]) => legendEntry(colour, own.map(kindName).join(', ')));
  const about = `Each IPU's fullest tile at its peak. A whole bar is ${bytes(whole)}, and a tile has ${bytes(chip.tile_bytes)}.`;
  return panel({ id: 'kinds', title: 'Memory by kind', about, style: 'wide' }, html('div', { class: 'bars' }, ipus.map(row)), legend(entries));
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
  const spots = chip.positions.map(([column, row], tile) => ({
    x: 1 + column * wide + (ranks[tile] % across) * tileWide,
    y: 1 + row * high + Math.floor(ranks[tile] / across) * tileHigh,
    width: 0.96 * tileWide,
    height: 0.94 * tileHigh,
  }));
  return { spots, width: columns * wide, height: rows * high + 1 };
}

// A view of the chip has each tile's `paint`, and a `key` to it.
function memoryView(ipu) {
  const top = Math.min(ipu.max_tile_bytes, chip.tile_bytes);
  const fill = (used) => (used > chip.tile_bytes ? 'var(--bad)' : heat(used / top));
  return {
    name: 'Memory',
    paint: (tile) => ({ style: `fill: ${fill(ipu.per_tile_bytes[tile])}` }),
    key: [scale('0', bytes(top)), ipu.max_tile_bytes > top && legendEntry('bad', 'over the limit')],
  };
}

// The scale is the whole run, so that an idle chip looks idle.
function busyView(ipu) {
  const idle = ipu.computing.filter((cycles) => cycles === 0).length;
  const mean = sum(ipu.computing) / chip.tiles / run.cycles.total;
  return {
    name: 'Busy time',
    paint: (tile) => (ipu.computing[tile] === 0 ? { class: 'idle' } : { style: `fill: ${heat(ipu.computing[tile] / run.cycles.total)}` }),
    key: [
      scale('0%', '100% of the run'),
      html('span', {}, html('span', { class: 'swatch idle' }), `Idle throughout: ${grouped(idle)} of ${counted(chip.tiles, 'tile')}.`),
      html('span', {}, `On average a tile computes for ${percent(mean)}.`),
    ],
  };
}

// `chosen.view` outlasts the choice of another IPU.
function chipMap(ipu, chosen) {
  const views = [memoryView(ipu), ...(run ? [busyView(ipu)] : [])];
  const describe = (_, tile) =>
    `Tile ${tile}\n${bytes(ipu.per_tile_bytes[tile])} at its peak` +
    (run ? `; computes for ${counted(ipu.computing[tile], 'cycle')} (${percent(ipu.computing[tile] / run.cycles.total)})` : '');
  const draw = (width) => {
    const picture = placeTiles(width, 420);
    return { ...picture, shapes: picture.spots.map((box, tile) => svg('rect', { ...box, ...views[chosen.view].paint(tile) })) };
  };
  const number = html('input', { type: 'number', min: 0, max: chip.tiles - 1, placeholder: 'Tile', 'aria-label': 'Go to a tile' });
  const onSelect = (tile) => { number.value = tile; };
  const { frame, readout, select } = chart({ name: 'Map of the tiles', hint: 'Select a tile, or type its number, for its figures.', draw, describe, onSelect });
  number.oninput = () => { if (number.value) select(Math.floor(number.value)); };

  const key = html('div', { class: 'key' });
  const buttons = switcher(views.map((view) => view.name), (place) => {
    chosen.view = place;
    const [colours, ...notes] = views[place].key;
    key.replaceChildren(colours, legend(notes));
    if (frame.isConnected) frame.redraw();
  }, chosen.view);
  const about = `Each tile${ofIpu(ipu)} where it sits on the die.`;
  return panel({ id: 'chip', title: 'The chip', about, control: html('div', { class: 'buttons' }, number, run && buttons) }, frame, key, readout);
}

function fullestTile(ipu) {
  const { tile, step, by_kind: kinds, by_tensor: tensors } = ipu.fullest;
  const about = breakable(`Tile ${tile}${ofIpu(ipu)}, at its peak${step && ` in ${step}`}.`);
  return panel({ id: 'fullest', title: 'The fullest tile', about },
    sizeTable('Kind', kinds.map(([kind, size]) => [kindName(kind), size]), ipu.max_tile_bytes, 6),
    sizeTable('Tensor', tensors, ipu.max_tile_bytes, 6));
}

function memoryOverProgram(ipu) {
  const [LEFT, TOP, HEIGHT] = [68, 10, 160];
  const top = topOfScale(largest(ipu.live.map(([, used]) => used)));
  const y = (used) => TOP + HEIGHT * (1 - used / top);

  function draw(width) {
    const pitch = (width - LEFT - 1) / ipu.live.length;
    const spots = ipu.live.map(([name, used], place) => ({ x: LEFT + place * pitch, y: TOP, width: pitch, height: HEIGHT, name, used }));
    const level = (used, style) => svg('line', { class: style, x1: LEFT, x2: width, y1: y(used), y2: y(used) });
    const outline = spots.map(({ x, used }) => `V${y(used).toFixed(1)}H${(x + pitch).toFixed(2)}`).join('');
    const shapes = [
      [0, top / 2, top].map((used) => [level(used, 'rule'), svgLabel(LEFT - 6, y(used) + 4, 'end', bytes(used))]),
      svg('path', { class: 'area', d: `M${LEFT} ${y(0)}${outline}V${y(0)}Z` }),
      top >= chip.tile_bytes && [level(chip.tile_bytes, 'limit'), svgLabel(LEFT + 6, y(chip.tile_bytes) + 14, 'start', 'limit')],
      svgLabel(LEFT, y(0) + 18, 'start', 'first step'), svgLabel(width, y(0) + 18, 'end', 'last step'),
    ];
    return { height: y(0) + 22, shapes, spots };
  }

  const describe = ({ name, used }) => `${data.names[name]}\n${bytes(used)} live`;
  const { frame, readout } = chart({ name: 'Live memory by step', hint: 'Select a step for its name.', draw, describe });
  const about = `What is live on tile ${ipu.fullest.tile}${ofIpu(ipu)} in each step, in the program's order, with a loop's body once.`;
  return panel({ id: 'live', title: 'Memory over the program', about, style: 'wide' }, frame, readout);
}

// The sections on one IPU, which is the fullest until another is chosen.
function memorySections() {
  const [sections, chosen] = [html('div', { style: 'display: contents' }), { view: 0 }];
  const buttons = switcher(ipus.map((ipu) => `IPU ${ipu.number}`), (number) => {
    const ipu = ipus[number];
    sections.replaceChildren(...(ipu.live.length > 0 ? [memoryOverProgram(ipu)] : []), chipMap(ipu, chosen), fullestTile(ipu));
    fitCharts();
  }, fullestIpu.number);
  const chooser = html('nav', { id: 'choose-ipu', class: 'wide buttons', 'aria-label': 'The IPU to show' }, quiet('Memory and tiles of'), buttons);
  return [(model || ipus.length > 1) && memoryByKind(), ipus.length > 1 && chooser, sections];
}
