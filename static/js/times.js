// Shows every <time data-style> in the reader's zone, and keeps the relative ones fresh.

const clock = { hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" };
const formats = {
  clock: new Intl.DateTimeFormat(undefined, clock),
  full: new Intl.DateTimeFormat(undefined, { ...clock, year: "numeric", month: "short", day: "numeric", timeZoneName: "short" }),
};

function span(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${Math.floor(seconds)} s`;
  if (hours < 1) return `${minutes} min`;
  if (hours < 48) return minutes % 60 ? `${hours} h ${minutes % 60} min` : `${hours} h`;
  return `${Math.floor(hours / 24)} d`;
}

function words(style, moment) {
  const ahead = (moment - Date.now()) / 1000;
  if (style === "ago") return ahead > -5 ? "just now" : `${span(-ahead)} ago`;
  if (style === "left") return ahead > 0 ? `${span(ahead)} left` : "expired";
  return formats[style].format(moment);
}

export function showTimes(root, selector = "time[data-style]") {
  for (const time of root.querySelectorAll(selector)) {
    const moment = new Date(time.dateTime);
    const text = words(time.dataset.style, moment);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= formats.full.format(moment);
  }
}

export function keepTimes() {
  // For the server, which draws chart axes and reads typed dates.
  const zone = encodeURIComponent(formats.full.resolvedOptions().timeZone);
  document.cookie = `zone=${zone}; path=/; max-age=31536000; samesite=lax`;
  showTimes(document);
  document.addEventListener("htmx:load", (event) => showTimes(event.target));
  setInterval(() => showTimes(document, "time[data-style=ago], time[data-style=left]"), 1000);
}
