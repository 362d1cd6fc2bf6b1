// The sections on a model's time: by module and by kind of op.

const PASSES = ['forward', 'recomputed', 'backward'];

// A step is named by its loops, its pass in training, its module's labels, its op, and that op's own parts.
function placeInModel(name, modules) {
  const labels = labelsOf(name);
  for (const loop of ['step', 'micro_batch']) {
    if (labels.length > 1 && labels[0] === loop && !modules.has(loop)) labels.shift();
  }
  const pass = model.trains && labels.length > 1 && PASSES.includes(labels[0]) ? labels.shift() : null;
  let depth = 0;
  while ((pass || !model.trains) && depth < labels.length && modules.has(labels.slice(0, depth + 1).join('/'))) depth += 1;
  // A step with no op of its own is the call of a block whose code is shared.
  return { pass, module: labels.slice(0, depth), op: labels[depth] ?? 'call' };
}

// The tree of modules, whose leaves are their ops, and the kinds of op. Each node has its cycles, in all and by pass.
function modelTimes() {
  const withAncestors = (module) => module.split('/').map((_, depth, labels) => labels.slice(0, depth + 1).join('/'));
  const modules = new Set(model.modules.flatMap(withAncestors));
  const newNode = (name) => ({ name, cycles: 0, named: new Map() });
  const [tree, kinds] = [newNode(''), newNode('')];
  for (const [name, own] of Map.groupBy(steps, (step) => step.name)) {
    const { pass, module, op } = placeInModel(name, modules);
    const cycles = sum(own.map((step) => step.lane_cycles));
    const addTo = (parent, label) => {
      if (!parent.named.has(label)) parent.named.set(label, newNode(label));
      const node = parent.named.get(label);
      node.cycles += cycles;
      if (pass) node[pass] = (node[pass] ?? 0) + cycles;
      return node;
    };
    [...module, `(${op})`].reduce(addTo, tree);
    addTo(kinds, op);
  }
  const childrenOf = (parent) => [...parent.named.values()].map((node) => ({ ...node, children: childrenOf(node) })).sort((a, b) => b.cycles - a.cycles);
  return { roots: childrenOf(tree), kinds: childrenOf(kinds) };
}

// Opens the way down to where most of the time goes, as far as a screen holds.
function openCostliest(roots) {
  const MOST_ROWS = 20;
  let rows = roots.length;
  for (let nodes = roots; nodes.length > 0; ) {
    const costliest = nodes.find((node) => node.children.length > 0);
    rows += costliest?.children.length ?? Infinity;
    if (rows > MOST_ROWS) return;
    costliest.isOpen = true;
    nodes = costliest.children;
  }
}

function modelTime() {
  const { roots, kinds } = modelTimes();
  const passes = PASSES.filter((pass) => kinds.some((kind) => pass in kind));
  const passColumn = (pass) => ({
    title: pass[0].toUpperCase() + pass.slice(1),
    value: (node) => node[pass] ?? 0,
    show: (cycles) => (cycles > 0 ? grouped(cycles) : ''),
  });
  const figures = [numberColumn('Cycles', 'cycles'), shareColumn('cycles', sum(roots.map((node) => node.cycles))), ...passes.map(passColumn).map(extra)];
  openCostliest(roots);
  return [
    panel({ id: 'modules', title: 'Time by module', about: `A module unfolds into its parts, and its own ops in brackets.${ALL_LANES}`, style: 'wide' },
      treeTable(roots, 'Module', figures)),
    panel({ id: 'ops', title: 'Time by kind of op', about: 'The same cycles. Each op has its exchanges and syncs.', style: 'wide' },
      table(kinds, [nameColumn('Op'), ...figures], { sortBy: 'Cycles', firstPage: 8 })),
  ];
}
