// Charts are drawn at their width on the screen, so that their labels keep their size.

const svgLabel = (x, y, anchor, text) => svg('text', { x, y, 'text-anchor': anchor }, text);

// `draw(width)` gives a picture's `height`, its `shapes` and its `spots`, each of which is a box. `describe(spot, place)`
// words one. A pointer, a finger or the arrow keys select it, and `onSelect` is told its place.
function chart({ name, hint, draw, describe, onSelect }) {
  let [spots, selected, drawnWidth] = [[], null, null];
  const cursor = svg('path', { class: 'cursor' });
  const readout = html('p', { class: 'readout quiet', role: 'status' }, hint);
  const frame = html('div', { class: 'chart', tabindex: 0, role: 'group', 'aria-label': `${name}. The arrow keys move through it.` });

  function select(place) {
    if (spots.length === 0) return;
    selected = clamp(place, 0, spots.length - 1);
    const { x, y, width, height } = spots[selected];
    cursor.setAttribute('d', `M${x} ${y}h${width}v${height}h${-width}Z`);
    readout.textContent = describe(spots[selected], selected);
    readout.classList.remove('quiet');
    onSelect?.(selected);
  }

  // A finger is wider than a spot, so the nearest one counts.
  function placeUnder(event) {
    const REACH = 12;
    const { left, top } = frame.firstChild.getBoundingClientRect();
    const gap = (point, start, length) => Math.max(start - point, point - start - length, 0);
    const gaps = spots.map(({ x, y, width, height }) => Math.hypot(gap(event.clientX - left, x, width), gap(event.clientY - top, y, height)));
    return gaps.indexOf(gaps.reduce((a, b) => Math.min(a, b), REACH));
  }

  frame.tip = (event) => {
    const place = event.pointerType === 'touch' ? -1 : placeUnder(event);
    return place < 0 ? '' : describe(spots[place], place);
  };
  frame.onclick = (event) => {
    const place = placeUnder(event);
    if (place >= 0) select(place);
  };
  frame.onkeydown = (event) => {
    const stride = Math.ceil(Math.sqrt(spots.length));
    const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -stride, ArrowDown: stride, Home: -Infinity, End: Infinity }[event.key];
    if (move === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    select(selected === null && Number.isFinite(move) ? 0 : selected + move);
  };
  frame.redraw = () => {
    drawnWidth = frame.clientWidth;
    const picture = draw(drawnWidth);
    spots = picture.spots;
    frame.style.height = `${picture.height}px`;
    frame.replaceChildren(svg('svg', { width: picture.width ?? drawnWidth, height: picture.height, 'aria-hidden': true }, picture.shapes, cursor));
    if (selected !== null) select(selected);
  };
  frame.fit = () => frame.clientWidth === drawnWidth || frame.redraw();
  return { frame, readout, select };
}

const fitCharts = () => document.querySelectorAll('.chart').forEach((frame) => frame.fit());
addEventListener('resize', fitCharts);
