// heatsink writes a byte that isn't printable as \xNN, and a backslash that would read as the start
// of such an escape as \x5c. These turn a key back into what the reader can use.

const ESCAPE = /\\x([0-9a-f]{2})/g;
// heatsink cuts no key that is shorter than this.
const SHORTEST_CUT = 200;

const isCut = (key) => key.endsWith("...") && new TextEncoder().encode(key).length > SHORTEST_CUT;

export const isBinary = (key) => [...key.matchAll(ESCAPE)].some(([, code]) => code !== "5c");

// A key that is text, as itself. A binary one, as redis-cli reads it.
export function pasteable(key) {
  if (!isBinary(key)) return key.replaceAll("\\x5c", "\\");
  return `"${key.replace(/\\x[0-9a-f]{2}|["\\]/g, (found) => (found.length > 1 ? found : `\\${found}`))}"`;
}

// For a rule's "match". JSON can't hold a byte that isn't UTF-8, so "?" stands for that.
export function patternOf(key) {
  const literal = (character) => ("\\*?[]".includes(character) ? `\\${character}` : character);
  const whole = (isCut(key) ? key.slice(0, -3) : key).replace(/\\x([0-9a-f]{2})|[^]/gu, (found, code) => {
    if (!code) return literal(found);
    return parseInt(code, 16) < 0x80 ? literal(String.fromCharCode(parseInt(code, 16))) : "?";
  });
  return isCut(key) ? `${whole}*` : whole;
}
