// Numbers and times as people read them.

export const count = (number) => (number == null ? "unknown" : number.toLocaleString("en"));
export const plural = (number, noun, nouns = `${noun}s`) => `${count(number)} ${number === 1 ? noun : nouns}`;
export const percent = (part, whole) => `${whole ? Math.round((100 * part) / whole) : 0}%`;
export const shortId = (id) => id.slice(0, 8);
export const joined = (...parts) => parts.filter(Boolean).join(" · ");
export const asText = (json) => (typeof json === "string" ? json : JSON.stringify(json ?? null));
export const clipped = (text, longest) => (text.length > longest ? `${text.slice(0, longest)}…` : text);

export function clock(seconds) {
  return seconds ? new Date(seconds * 1000).toLocaleTimeString([], { hourCycle: "h23" }) : "";
}

export function dateAndClock(seconds) {
  return seconds ? `${new Date(seconds * 1000).toLocaleDateString()} ${clock(seconds)}` : "undated";
}

export function duration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 120e3) return `${(ms / 1e3).toFixed(1)} s`;
  return ms < 7200e3 ? `${Math.round(ms / 60e3)} min` : `${(ms / 3600e3).toFixed(1)} h`;
}
