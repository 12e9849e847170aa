// Where the data comes from: the page itself, or the server that sent it.

function embeddedSource(data) {
  const sessionOf = new Map(
    Object.entries(data.overviews).flatMap(([session, { calls }]) => calls.map((call) => [call.id, session])));
  return {
    about: data.about,
    sessions: async () => data.sessions,
    overview: async (id) => data.overviews[id],
    exchange: async (id) => ({ detail: data.details[id], values: data.values }),
    async search(query) {
      const words = query.toLowerCase().split(/\s+/);
      const holds = (value) => words.every((word) => `${value.title} ${value.text}`.toLowerCase().includes(word));
      return data.values.filter(holds).slice(-50).reverse()
        .map(({ title, text, exchange }) => ({ text: text || title, exchange, session: sessionOf.get(exchange) }));
    },
  };
}

function liveSource() {
  async function ask(route, query) {
    const reply = await fetch(`${route}?${new URLSearchParams(query)}`);
    if (!reply.ok) throw new Error(await reply.text());
    return reply.json();
  }
  return {
    live: true,
    sessions: (id) => ask("sessions", { id }),
    overview: (id) => ask("overview", { id }),
    exchange: (id) => ask("exchange", { id }),
    search: (q) => ask("search", { q }),
  };
}
