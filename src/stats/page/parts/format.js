// Figures and times as text.

export const count = (number) => Math.round(number).toLocaleString("en");
export const rate = (number) => `${count(number)}/s`;
export const plural = (number, one, many = `${one}s`) => `${count(number)} ${Math.round(number) === 1 ? one : many}`;
export const sum = (rows, value) => rows.reduce((total, row) => total + value(row), 0);
export const most = (rows, value) => rows.reduce((best, row) => (value(row) > value(best) ? row : best), rows[0]);

// It says 0% and 100% only if they are so.
export function percent(number) {
  if (number > 0 && number < 0.1) return "<0.1%";
  return `${number < 100 ? Math.min(99.9, Number(number.toFixed(1))) : Math.round(number)}%`;
}

export function bytes(number) {
  const power = Math.min(3, Math.floor(Math.log10(Math.max(number, 1)) / 3));
  return `${(number / 1000 ** power).toFixed(power ? 1 : 0)} ${["B", "kB", "MB", "GB"][power]}`;
}

export function duration(ms) {
  if (ms < 1000) return `${count(ms)} ms`;
  if (ms < 90e3) return `${Number((ms / 1000).toFixed(ms < 10e3 ? 1 : 0))} s`;
  return ms < 90 * 60e3 ? `${count(ms / 60e3)} min` : `${Number((ms / 3600e3).toFixed(1))} h`;
}

// In the reader's time zone, with the date unless it is today's.
export function clock(unixMs) {
  const time = new Date(unixMs);
  const isToday = time.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${time.toLocaleDateString("en-GB", {day: "numeric", month: "short"})} `;
  return day + time.toLocaleTimeString("en-GB");
}
