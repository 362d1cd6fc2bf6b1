// The sections on what tiles send to each other.

function trafficMatrix() {
  const { group_tiles: size, cells } = data.traffic;
  const LEFT = 56;
  const groups = Math.ceil(chip.tiles / size);
  const tiles = (group) => (size === 1 ? `tile ${group}` : `tiles ${group * size}:${Math.min(chip.tiles, (group + 1) * size)}`);
  const most = largest(cells.map(([, , count]) => count));
  const least = cells.reduce((low, [, , count]) => Math.min(low, count), most);
  const level = (count) => (most > least ? 0.2 + (0.8 * Math.log(count / least)) / Math.log(most / least) : 1);

  function draw(width) {
    const side = Math.min(340, width - LEFT - 16);
    const pitch = side / groups;
    const spots = cells.map(([from, to]) => ({ x: LEFT + to * pitch, y: 4 + from * pitch, width: pitch * 0.92, height: pitch * 0.92 }));
    const ticks = [...new Set([0, groups >> 2, groups >> 1, (3 * groups) >> 2, groups - 1])].map((group) => [
      svgLabel(LEFT - 6, 8 + (group + 0.5) * pitch, 'end', `${group * size}`),
      svgLabel(LEFT + (group + 0.5) * pitch, side + 20, 'middle', `${group * size}`),
    ]);
    const shapes = [
      svg('rect', { class: 'rule', x: LEFT - 1, y: 3, width: side + 1, height: side + 1, fill: 'none' }),
      spots.map((box, place) => svg('rect', { ...box, style: `fill: ${heat(level(cells[place][2]))}` })),
      ticks,
      svgLabel(LEFT + side / 2, side + 36, 'middle', 'to tile'),
      svg('text', { transform: `translate(12 ${side / 2}) rotate(-90)`, 'text-anchor': 'middle' }, 'from tile'),
    ];
    return { width: LEFT + side + 16, height: side + 40, shapes, spots };
  }

  const describe = (_, place) => {
    const [from, to, count] = cells[place];
    return `${bytes(count)}\nfrom ${tiles(from)} to ${tiles(to)}`;
  };
  const { frame, readout } = chart({ name: 'Traffic between tiles', hint: 'Select a cell for its bytes.', draw, describe });
  const about = `Bytes between ${size === 1 ? 'tiles' : `groups of ${size} tiles`}, ${run ? 'over the run' : 'with each step once'}, on a log scale.`;
  return panel({ id: 'traffic', title: 'Tile-to-tile traffic', about }, frame, scale(bytes(least), bytes(most)), readout);
}

function traffic() {
  if (data.traffic.cells.length === 0) return panel({ id: 'traffic', title: 'Tile-to-tile traffic', about: 'No bytes move between tiles.', style: 'wide' });
  const columns = [nameColumn('Step'), numberColumn('From', 'from', '', String), numberColumn('To', 'to', '', String), numberColumn('Size', 'bytes', '', bytes)];
  const about = 'The largest in each exchange, from one tile to another.';
  return [trafficMatrix(), panel({ id: 'transfers', title: 'Largest transfers', about }, table(data.traffic.largest, columns, { sortBy: 'Size' }))];
}
