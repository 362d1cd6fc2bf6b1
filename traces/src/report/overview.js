// The sections on the run as a whole.

// A hub's files are all called `model`, so their folder tells them apart.
function shortFileName() {
  const parts = data.subject.file.split(/[/\\]/).filter(Boolean);
  const telling = parts.findLastIndex((part) => !/^(model\.\w+|onnx)$/.test(part));
  return parts.slice(Math.max(0, telling)).join('/') || 'A program';
}

const pageTitle = () => `${[shortFileName(), ...data.subject.flags].join(' ')} · ipusim`;

function cards() {
  const card = (title, figure, note, style = '') => html('div', { class: `card ${style}` }, quiet(title), html('b', {}, figure), quiet(note));
  const { max_tile_bytes: most, fullest, per_tile_bytes: peaks } = fullestIpu;
  const fullness = `${percent(most / chip.tile_bytes)} of ${bytes(chip.tile_bytes)}, on tile ${fullest.tile}${ofIpu(fullestIpu)}`;
  const fullestCard = card('Fullest tile', bytes(most), fullness, fits ? '' : 'bad');
  const cycles = run && card('Cycles', run.exact_total, run.duration);
  if (run?.model) {
    return [
      card('Rate', run.model.rate, 'samples a second'),
      card('Latency', run.model.latency, model.trains ? 'for one step' : 'for one micro-batch'),
      card('Share of peak', percent(run.model.peak_share), `with ${run.model.flops.toExponential(2).replace('+', '')} flops`),
      cycles,
      fullestCard,
    ];
  }
  const computing = run && sum(ipus.map((ipu) => sum(ipu.computing))) / ipus.length / chip.tiles / run.cycles.total;
  return [
    cycles,
    run && card('Tiles computing', percent(computing), 'on average over the run'),
    fullestCard,
    card(`All tiles${ofIpu(fullestIpu)}, at their peaks`, bytes(sum(peaks)), `${percent(sum(peaks) / chip.tiles / chip.tile_bytes)} of the chip's memory`),
    run && card('Exchanged', bytes(run.exchanged_bytes), 'between tiles'),
  ];
}

function header() {
  const factors = [data.replicas, ipus.length].filter((count) => count > 1).map((count) => `${count} × `);
  const facts = [
    data.subject.file !== shortFileName() && data.subject.file,
    `${factors.join('')}${chip.name}, ${counted(chip.tiles, 'tile')} at ${chip.clock}`,
    run?.model && counted(run.model.weights, 'weight'),
    ...Object.entries(data.params).filter(([name, value]) => !data.subject.flags.includes(`--set ${name}=${value}`)).map(([name, value]) => `${name} = ${value}`),
  ];
  const heading = html('h1', {}, shortFileName(), data.subject.flags.map((flag) => [' ', html('code', {}, flag)]));
  return html('header', {},
    heading,
    html('p', { class: 'quiet' }, facts.filter(Boolean).join(' · ')),
    html('div', { class: 'cards' }, cards()),
    run?.model && html('p', { class: 'quiet more' }, prose(`Trust: ${model.trust}.`)));
}

function phases() {
  const about = 'What the critical tile does. Between two barriers, that is the last tile to arrive.';
  const parts = ['compute', 'exchange', 'sync', 'control', 'host', 'link'].map((phase) => [phase, phase, run.cycles[phase]]);
  return panel({ id: 'phases', title: 'Phases', about }, stack(parts));
}

function evidence() {
  const sources = { measured: 'measured on silicon', vendor: "vendor's estimates", inferred: 'inferred' };
  const parts = Object.entries(sources).map(([source, name]) => [source, name, run.evidence[source]]);
  return panel({ id: 'evidence', title: 'Evidence', about: 'The same cycles, by what their timing parameters rest on.' }, stack(parts));
}

function ipuTable() {
  const columns = [
    nameColumn('IPU'),
    extra({ title: 'Stages', value: (ipu) => ipu.stages.join(', '), isText: true }),
    numberColumn('Busy', 'busy_cycles', 'Cycles in which it waits neither for other IPUs nor for transfers off the chip.'),
    shareColumn('busy_cycles', run.cycles.total),
    extra(numberColumn('Fullest tile', 'max_tile_bytes', '', bytes)),
    extra({ ...shareColumn('max_tile_bytes', chip.tile_bytes), title: 'Full' }),
  ];
  const rows = ipus.map((ipu) => ({ ...ipu, name: `IPU ${ipu.number}` }));
  const flags = run.model?.stage_flags ?? [];
  return panel(
    { id: 'ipus', title: 'IPUs', about: 'The IPUs of one replica. The busiest sets the rate.', style: 'wide' },
    table(rows, columns, { sortBy: 'Busy', firstPage: 16 }),
    flags.length > 0 && html('p', { class: 'quiet' }, 'Chosen stages: ', html('code', {}, flags.join(' '))),
  );
}

function advice() {
  const stake = (cycles) => ` ${counted(cycles, 'cycle')}${run ? `, ${percent(cycles / run.cycles.total)}` : ''}`;
  const items = data.advice.map(({ step, cycles, message }) => [html('b', {}, breakable(step)), quiet(stake(cycles)), html('br', {}), ...prose(message)]);
  const about = items.length ? 'Avoidable costs, with the cycles at stake.' : 'No large avoidable cost was found.';
  return panel({ id: 'advice', title: 'Advice', about, style: 'wide' }, items.length > 0 && list(items));
}

function warnings() {
  const items = data.warnings.map(({ code, message }) => [...prose(`${message} `), html('code', { class: 'quiet' }, code)]);
  return panel({ id: 'warnings', title: 'Warnings', style: 'wide' }, list(items));
}
