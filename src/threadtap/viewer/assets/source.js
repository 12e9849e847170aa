// Where the data comes from: the page itself, or the server that sent it.
import { byId } from "./dom.js";

export const wordsOf = (query) => query.toLowerCase().split(/\s+/).filter(Boolean);

export function holdsWords(value, words) {
  const text = `${value.title} ${value.text}`.toLowerCase();
  return words.every((word) => text.includes(word));
}

function embeddedSource(data) {
  return {
    label: "offline export",
    about: data.about,
    sessions: async () => data.sessions,
    overview: async (id) => data.overviews[id],
    exchange: async (id) => ({ detail: data.details[id], ...data.shared }),
    async search(query, limit) {
      const words = wordsOf(query);
      const hits = data.messages.filter(({ value }) => holdsWords(data.shared.values[value], words));
      const withText = (hit) => ({ ...hit, ...data.shared.values[hit.value] });
      return { hits: hits.slice(0, limit).map(withText), has_more: hits.length > limit };
    },
  };
}

async function ask(route, query) {
  const reply = await fetch(`${route}?${new URLSearchParams(query)}`).catch(() => {
    throw new Error("The viewer has stopped.");
  });
  if (!reply.ok) throw new Error(await reply.text());
  return reply.json();
}

function serverSource({ file }) {
  return {
    label: file ? `file: ${file}` : "● live",
    isLive: !file,
    sessions: (id) => ask("sessions", { id }),
    overview: (id) => ask("overview", { id }),
    exchange: (id) => ask("exchange", { id }),
    search: (q, limit) => ask("search", { q, limit }),
  };
}

const given = JSON.parse(byId("data").textContent);
export const source = given.overviews ? embeddedSource(given) : serverSource(given);
