// Times, in the zone that the viewer chose. A place is a time in milliseconds, a line or an offset.

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const clock = { zone: "UTC", format: null, offsets: new Map() };

function setZone(zone) {
  const format = new Intl.DateTimeFormat("en-US", { timeZone: zone, timeZoneName: "longOffset" });
  Object.assign(clock, { zone, format, offsets: new Map() });
}

// Zones change only on a quarter of an hour, and asking is slow.
function offsetAt(time) {
  const quarter = Math.floor(time / (15 * MINUTE));
  if (!clock.offsets.has(quarter)) {
    const [, sign, hours = 0, minutes = 0] = clock.format
      .format(time)
      .match(/GMT(?:(.)(\d+):(\d+))?/);
    clock.offsets.set(quarter, (sign === "+" ? 1 : -1) * (hours * HOUR + minutes * MINUTE));
  }
  return clock.offsets.get(quarter);
}

// As 2025-01-06T09:10:00.000, which is also how a date input spells it.
const wallTime = (time) => new Date(time + offsetAt(time)).toISOString().slice(0, -1);
const fromWall = (wall) => wall - offsetAt(wall - offsetAt(wall));

function moment(time) {
  const text = wallTime(time).slice(0, -4).replace("T", " ").replace(/:00$/, "");
  const minutes = offsetAt(time) / MINUTE;
  const [hours, rest] = [Math.floor(Math.abs(minutes) / 60), Math.abs(minutes) % 60];
  const offset = `${minutes < 0 ? "−" : "+"}${hours}${rest ? `:${rest}` : ""}`;
  return `${text} UTC${minutes ? offset : ""}`;
}

const placeOf = (unit, x) => (unit === "time" ? moment(x) : `${unit} ${whole(x)}`);

function duration(milliseconds) {
  const units = [
    [DAY, "d"],
    [HOUR, "h"],
    [MINUTE, "min"],
  ];
  const [size, unit] = units.find(([size]) => milliseconds >= size) ?? [SECOND, "s"];
  const count = milliseconds / size;
  return `${count < 10 && size > MINUTE ? Number(count.toFixed(1)) : Math.floor(count)} ${unit}`;
}

const ago = (seconds) => (seconds < 1 ? "just now" : `${duration(seconds * SECOND)} ago`);
