// Spans and ticks. Plotly knows no time zones, so times go on a plain axis with ticks of our own.

const TIME_STEPS = [
  ...[1, 10, 100, 200, 500],
  ...[SECOND, MINUTE].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((count) => count * HOUR),
  ...[1, 2, 4, 7, 14, 28, 56, 91, 182].map((count) => count * DAY),
];
const MONTHS = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split(" ");
const PIXELS_A_TICK = 84;

// The largest of 1, 2, 5, 10 and so on that is at most `size`.
function roundStep(size) {
  const power = 10 ** Math.floor(Math.log10(size));
  return power * ([5, 2].find((digit) => digit * power <= size) ?? 1);
}

// Returns [place, label] for each tick of an axis that is `pixels` wide.
function ticksOf(unit, [start, end], pixels) {
  const least = (end - start) / Math.max(pixels / PIXELS_A_TICK, 4);
  const isTime = unit === "time";
  const plain = isTime ? 365 * DAY : 1;
  const step =
    (isTime && TIME_STEPS.find((size) => size >= least)) ||
    plain * Math.max(roundStep((2.5 * least) / plain), 1);
  const ticks = [];
  const first = Math.ceil((start + (isTime ? offsetAt(start) : 0)) / step) * step;
  for (let wall = first; (isTime ? fromWall(wall) : wall) <= end; wall += step) {
    if (isTime) ticks.push([fromWall(wall), timeLabel(fromWall(wall), step, !ticks.length)]);
    else ticks.push([wall, `${ticks.length ? "" : `${unit} `}${whole(wall)}`]);
  }
  return ticks;
}

function timeLabel(time, step, isFirst) {
  const [, year, month, day, hours] = wallTime(time).match(/(.+)-(..)-(..)T(.*)/);
  const date = `${MONTHS[month - 1]} ${Number(day)}`;
  if (step >= DAY) return step > 14 * DAY ? `${date}, ${Number(year)}` : date;
  if (hours === "00:00:00.000") return date;
  const label = hours.slice(0, step < SECOND ? 12 : step < MINUTE ? 8 : 5);
  return isFirst ? `${date} ${label}` : label;
}

// The span that shows `places`. One wrong clock must not squeeze all the others into a corner.
function spanOf(places, unit) {
  const xs = [...places].sort((a, b) => a - b);
  const [early, late] = [0.05, 0.95].map((q) => xs[Math.round(q * (xs.length - 1))]);
  const reach = 20 * (late - early) || Infinity;
  const near = xs.filter((x) => x >= early - reach && x <= late + reach);
  return withMargins(near[0], near.at(-1), unit);
}

function withMargins(start, end, unit) {
  const margin = (end - start) / 100 || (unit === "time" ? MINUTE : 2);
  return [start - margin, end + margin];
}

// Fits the values in view, and as much of their expected range as leaves them readable.
function valueAxis(values, bounds) {
  const known = values.filter((y) => y !== null);
  let low = known.reduce((a, b) => Math.min(a, b), known[0] ?? 0);
  let high = known.reduce((a, b) => Math.max(a, b), known[0] ?? 1);
  const size = high - low || Math.abs(high) / 10 || 1;
  const sorted = bounds.filter((y) => y !== null).sort((a, b) => a - b);
  if (sorted.length) {
    low = Math.max(Math.min(low, sorted[Math.floor(sorted.length * 0.02)]), low - size);
    high = Math.min(Math.max(high, sorted[Math.floor(sorted.length * 0.98)]), high + size);
  }
  const margin = (high - low || size) * 0.1;
  // A step of under half the range always gives two ticks, which it takes to read a scale.
  const dtick = roundStep((high - low + 2 * margin) / 2.05);
  return { range: [low - margin, high + margin], tick0: 0, dtick };
}
