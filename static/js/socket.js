// The page's one connection. Each message is passed on as a `live` event on the document.
// secondkey/pages/hub.py lists what a message can hold.

const ACCESS_ENDED = 4403;
const SILENCE_MS = 10_000;
let failures = 0;

function show(state) {
  document.body.dataset.connection = state;
  for (const note of document.querySelectorAll("[data-when-connection]")) {
    note.hidden = note.dataset.whenConnection !== state;
  }
}

export function connect() {
  const query = document.querySelector("[data-feed]")?.dataset.feed ?? "";
  const socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/live?${query}`);
  let silence = setTimeout(lose, SILENCE_MS);

  function lose(event) {
    clearTimeout(silence);
    socket.onclose = socket.onmessage = null;
    socket.close();
    if (event?.code === ACCESS_ENDED) return show("ended");
    show("lost");
    setTimeout(connect, Math.min(500 * 2 ** failures++, 8000) * (0.5 + Math.random() / 2));
  }

  socket.onclose = lose;
  socket.onmessage = ({ data }) => {
    failures = 0;
    clearTimeout(silence);
    silence = setTimeout(lose, SILENCE_MS);
    if (document.body.dataset.connection !== "live") show("live");
    document.dispatchEvent(new CustomEvent("live", { detail: JSON.parse(data) }));
  };
}

export function onLive(listener) {
  document.addEventListener("live", ({ detail }) => listener(detail));
}

export function parse(html) {
  const holder = document.createElement("template");
  holder.innerHTML = html;
  return holder.content;
}

// Gives a function that fetches `address()` and hands it to `use`. Asking again while one fetch is under way
// brings one more afterwards, so the last change is never missed and a burst costs little.
export function refresher(address, use, restMs = 250) {
  let busy = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (busy) return;
    busy = true;
    while (wanted) {
      wanted = false;
      // A failure needs no retry here: reconnecting, or the next reset, asks again.
      const response = await fetch(address(), { headers: { "Secondkey-Refresh": "1" } }).catch(() => null);
      const html = response?.ok && !response.redirected && (await response.text().catch(() => null));
      if (html) use(parse(html));
      await new Promise((done) => setTimeout(done, restMs));
    }
    busy = false;
  };
}
