// Whether all that a page marks with data-read has been on screen long enough to be seen.
// Each part is watched in bands, so jumping to the end of a long one does not count as reading it.

const BAND_PX = 40;
const GLANCE_MS = 90;

export function watchReading(bottomEdge, whenRead) {
  const parts = [...document.querySelectorAll("[data-read]")];
  const unseen = new Map(parts.map((part) => [part, { seen: new Set(), showing: new Set() }]));
  const near = new Set();
  const observer = new IntersectionObserver((entries) => {
    for (const { target, isIntersecting } of entries) near[isIntersecting ? "add" : "delete"](target);
  });
  parts.forEach((part) => observer.observe(part));

  const bandsOf = (box) => Array.from({ length: Math.ceil(box.height / BAND_PX) }, (_, index) => index);
  const middleOf = (box, band) => box.top + (band * BAND_PX + Math.min((band + 1) * BAND_PX, box.height)) / 2;

  // A band is seen when two glances in a row find it in the window.
  function glance() {
    if (document.hidden) return;
    const bottom = bottomEdge();
    for (const [part, state] of unseen) {
      if (!near.has(part)) {
        state.showing.clear();
        continue;
      }
      const box = part.getBoundingClientRect();
      const bands = bandsOf(box);
      const showing = bands.filter((band) => middleOf(box, band) >= 0 && middleOf(box, band) <= bottom);
      for (const band of showing) if (state.showing.has(band)) state.seen.add(band);
      state.showing = new Set(showing);
      if (bands.every((band) => state.seen.has(band))) unseen.delete(part);
    }
    if (unseen.size) return;
    clearInterval(timer);
    observer.disconnect();
    whenRead();
  }
  const timer = setInterval(glance, GLANCE_MS);

  return function showFirstUnseen() {
    const [part, state] = unseen.entries().next().value ?? [];
    if (!part) return;
    const box = part.getBoundingClientRect();
    const band = bandsOf(box).find((each) => !state.seen.has(each)) ?? 0;
    scrollBy(0, middleOf(box, band) - 2 * BAND_PX);
  };
}
