// Puts the sections in order.

const pipeline = [run?.pipeline && timeline(), run && ipus.length > 1 && ipuTable()];
const verdict = run && [phases(), evidence(), advice()];

// A model's user thinks in modules and stages, and a program's in steps.
function body() {
  if (run?.model) return [modelTime(), pipeline, memorySections(), verdict, stepTable()];
  const time = [pipeline, !model && opTotals(), stepTable(), run?.scopes.length > 0 && scopes()];
  return [verdict, fits ? [time, memorySections()] : [memorySections(), time]];
}

const footer = html('footer', {}, `Simulated by ipusim, with timing model ${data.timing_model}.`);
const sections = [header(), !fits && outOfMemory(), data.warnings.length > 0 && warnings(), body(), traffic(), footer];
document.title = pageTitle();
document.querySelector('main').replaceChildren(...sections.flat(Infinity).filter(Boolean));
fitCharts();
