// The sections on a program's time: by op, by step and by scope.

// An op is the end of a step's name that comes again elsewhere. In `step/w7/weight_norm/on_tiles` it is
// `weight_norm/on_tiles`, because every weight has those two labels, and only one is called `w7`.
function opsByName() {
  const places = new Map();
  const paths = data.names.map(labelsOf);
  for (const labels of paths) {
    labels.forEach((label, depth) => places.set(label, (places.get(label) ?? new Set()).add(labels.slice(0, depth).join('/'))));
  }
  const opOf = (labels) => {
    // A weight may be named in a few places, such as where its gradient is added up, and is still no op.
    const few = Math.sqrt(places.get(labels.at(-1)).size);
    return labels.slice(labels.slice(0, -1).findLastIndex((label) => places.get(label).size <= few) + 1).join('/');
  };
  return new Map(data.names.map((name, place) => [name, opOf(paths[place])]));
}

const ALL_LANES = ipus.length > 1 ? ' The cycles of IPUs that work side by side are added up.' : '';

// It is left out if it would only repeat the steps.
function opTotals() {
  const ops = opsByName();
  const rows = [...Map.groupBy(steps, (step) => ops.get(step.name))].map(([name, own]) => ({
    name,
    cycles: exactSum(own, 'lane_cycles'),
    places: new Set(own.map((step) => step.name)).size,
  }));
  if (rows.every((row) => row.places === 1)) return null;
  const columns = [
    nameColumn('Op'),
    numberColumn('Cycles', 'cycles'),
    shareColumn('cycles', sum(rows.map((row) => row.cycles))),
    extra(numberColumn('Places', 'places', 'How many places in the program have it.')),
  ];
  const about = `Steps whose names end alike, added up${run ? '' : ' for one execution of each'}.${ALL_LANES}`;
  return panel({ id: 'ops', title: 'Time by op', about, style: 'wide' }, table(rows, columns, { sortBy: 'Cycles', firstPage: 8 }));
}

function stepTable() {
  const slowest = numberColumn('Slowest', 'cycles', 'Cycles on its slowest tile. Steps can overlap.');
  const critical = numberColumn('Critical', 'critical_cycles', 'Cycles on the critical tile. These add up to the total.');
  const details = [
    { title: 'Phase', value: (step) => step.phase, show: (phase) => [swatch(phase), phase], isText: true },
    ...(run ? [numberColumn('Count', 'count'), slowest] : []),
    numberColumn('Mean', 'mean_cycles', 'Mean cycles on the tiles that take part.'),
    {
      title: 'Imbalance',
      about: 'The slowest tile over the mean. 1.00 is perfectly even.',
      value: (step) => step.phase && (step.mean_cycles > 0 ? step.cycles / step.mean_cycles : 1),
      show: (ratio) => `${ratio.toFixed(2)}×`,
    },
    numberColumn('Tiles', 'active_tiles', 'The tiles that take part.'),
    numberColumn('Bytes', 'bytes', 'What it moves.', (count) => (count > 0 ? bytes(count) : '')),
  ];
  const columns = [nameColumn('Step'), ...(run ? [critical, shareColumn('critical_cycles', run.cycles.total)] : [slowest]), ...details.map(extra)];
  const totals = (matches) => ({
    name: matches.length < steps.length ? `Total of ${grouped(matches.length)} matching, of ${grouped(steps.length)}` : `Total of ${counted(steps.length, 'step')}`,
    ...Object.fromEntries(['critical_cycles', 'cycles', 'bytes'].map((key) => [key, exactSum(matches, key)])),
  });
  const filter = html('input', { type: 'search', placeholder: 'Filter by name', 'aria-label': 'Filter the steps by name' });
  const about = `${run ? 'Cycles over all executions' : 'Cycles of one execution'}. Click a heading to sort.`;
  const rows = table(steps, columns, { sortBy: columns[1].title, filter, totals });
  return panel({ id: 'steps', title: 'Steps', about, control: filter, style: 'wide' }, rows);
}

function scopes() {
  const columns = [nameColumn('Scope'), numberColumn('Cycles', 'cycles'), shareColumn('cycles', run.cycles.total), extra(numberColumn('Count', 'count'))];
  const about = 'Ops that hold other ops, with all that is inside them.';
  return panel({ id: 'scopes', title: 'Scopes', about, style: 'wide' }, table(run.scopes, columns, { sortBy: 'Cycles', firstPage: 6 }));
}
