// The timeline of a pipeline's stages.

const PART_COLOURS = { stage: 'compute', 'backward stage': 'control', 'to or from the host': 'host', 'between IPUs': 'link' };

function kindOfPart({ label, lane, ipu }) {
  const stage = label.match(/^stage (\d+)$/);
  if (lane === 'links') return 'between IPUs';
  if (lane === 'io' || (model && !stage)) return 'to or from the host';
  return model?.trains && !ipus[ipu].stages.includes(Number(stage[1])) ? 'backward stage' : 'stage';
}

const laneName = ({ lane, ipu }) => ({ compute: `IPU ${ipu}`, io: `I/O ${ipu}`, links: 'Links' })[lane];

// The rounds to draw, in order. The middle of a long stretch of like rounds is one `{ folded }`.
function roundsToDraw(stretches) {
  const KEPT = 3;
  return stretches.flatMap(({ first_round: first, rounds, round_cycles: cycles, slots }) => {
    const some = (from, length) => Array.from({ length }, (_, i) => ({ number: first + from + i, cycles, slots }));
    return rounds <= 2 * KEPT + 1 ? some(0, rounds) : [...some(0, KEPT), { folded: rounds - 2 * KEPT, cycles: 0 }, ...some(rounds - KEPT, KEPT)];
  });
}

function timeline() {
  const [LEFT, ROW, FOLD] = [48, 22, 18];
  const { parts, stretches, micro_batches: microBatches, cycles } = run.pipeline;
  const byIpu = (a, b) => (a.ipu ?? ipus.length) - (b.ipu ?? ipus.length) || a.lane.localeCompare(b.lane);
  const lanes = [...new Set(parts.toSorted(byIpu).map(laneName))];
  const rounds = roundsToDraw(stretches);
  const folds = rounds.filter((round) => round.folded);

  function draw(width) {
    const perCycle = (width - LEFT - FOLD * folds.length) / Math.max(1, sum(rounds.map((round) => round.cycles)));
    const bottom = lanes.length * ROW;
    const [spots, marks] = [[], []];
    let left = LEFT;
    for (const { number, slots, cycles: length, folded } of rounds) {
      if (folded) marks.push(lanes.map((_, row) => svgLabel(left + FOLD / 2, row * ROW + 12, 'middle', '…')));
      for (const [place, start, end] of slots ?? []) {
        const part = parts[place];
        const microBatch = part.first_round === null ? null : number - part.first_round;
        const [x, y] = [left + start * perCycle, lanes.indexOf(laneName(part)) * ROW + 2];
        spots.push({ x, y, width: Math.max(0.5, (end - start) * perCycle - 0.5), height: ROW - 4, part, microBatch, cycles: end - start });
      }
      left += folded ? FOLD : length * perCycle;
    }
    const bar = ({ x, y, width, height, part, microBatch }) =>
      svg('rect', { x, y, width, height, style: `fill: var(--${PART_COLOURS[kindOfPart(part)]})`, opacity: microBatch % 2 ? 0.6 : 1 });
    const shapes = [
      lanes.map((name, row) => svgLabel(LEFT - 6, row * ROW + 15, 'end', name)),
      svg('line', { class: 'rule', x1: LEFT, x2: width, y1: bottom + 2, y2: bottom + 2 }),
      svgLabel(LEFT, bottom + 17, 'start', '0'), svgLabel(width, bottom + 17, 'end', counted(cycles, 'cycle')),
      spots.map(bar), marks,
    ];
    return { height: bottom + 22, shapes, spots };
  }

  const describe = ({ part, microBatch, cycles }) =>
    `${laneName(part)}: ${part.label}${microBatch === null ? '' : `, micro-batch ${grouped(microBatch)}`}\n${counted(cycles, 'cycle')}`;
  const { frame, readout } = chart({ name: "The pipeline's stages", hint: 'Select a bar for its stage, its micro-batch and its cycles.', draw, describe });
  const kinds = Object.entries(PART_COLOURS).filter(([kind]) => parts.some((part) => kindOfPart(part) === kind));
  const leftOut = folds.length > 0 ? ` The dots stand for ${counted(sum(folds.map((fold) => fold.folded)), 'more round')} like those beside them.` : '';
  const bothWays = model?.trains ? ' The last stage runs both passes.' : '';
  const about = `${grouped(microBatches)} micro-batch${microBatches === 1 ? '' : 'es'} on the way through, in alternate shades. In a gap, an IPU waits.${bothWays}${leftOut}`;
  return panel({ id: 'timeline', title: 'The pipeline', about, style: 'wide' }, frame, legend(kinds.map(([kind, colour]) => legendEntry(colour, kind))), readout);
}
