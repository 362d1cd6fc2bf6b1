// The run's figures, as `data.rs` writes them. `run` is null for a program that was not timed, and `model` for any but a model.

const data = JSON.parse(document.getElementById('data').textContent, keepDigits);
const { chip, ipus, model, run } = data;

const steps = data.steps.map(([name, phase, count, critical_cycles, lane_cycles, cycles, mean_cycles, active_tiles, bytes]) =>
  ({ name: data.names[name], phase, count, critical_cycles, lane_cycles, cycles, mean_cycles, active_tiles, bytes }));

const fullestIpu = ipus[data.fullest_ipu];
const fits = fullestIpu.max_tile_bytes <= chip.tile_bytes;
const ofIpu = (ipu) => (ipus.length > 1 ? ` of IPU ${ipu.number}` : '');

// The second op of one name is `name#2`, which is still the same op.
const labelsOf = (name) => name.replace(/#\d+(?=\/|$)/g, '').split('/');
