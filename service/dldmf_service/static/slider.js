// A slider with a number box, which reaches past the trained range.

const STEPS = 1000;

export const round = (value, digits = 4) => Number(value.toPrecision(digits));

/** Returns the element, and a function that moves it without calling `onChange`. */
export function makeSlider({ name, reach, trained, isLog, value, onChange }) {
  const element = document.getElementById("slider").content.firstElementChild.cloneNode(true);
  const [title, box, track] = element.children;
  const warp = isLog ? Math.log : (x) => x;
  const unwarp = isLog ? Math.exp : (x) => x;
  const [low, high] = reach.map(warp);
  const share = (x) => (warp(x) - low) / (high - low);
  // Enough digits to tell neighbouring steps apart, however narrow the range.
  const digits = 4 + Math.max(0, Math.floor(Math.log10(Math.abs(reach[1]) / (reach[1] - reach[0]))));

  function set(x) {
    box.value = x;
    track.value = STEPS * share(x);
    track.setAttribute("aria-valuetext", x);
  }

  title.textContent = `${name} (trained ${trained.map((x) => round(x, digits)).join(" to ")})`;
  box.setAttribute("aria-label", `${name} value`);
  track.setAttribute("aria-label", name);
  track.style.setProperty("--from", `${100 * share(trained[0]) - 0.5}%`);
  track.style.setProperty("--to", `${100 * share(trained[1]) + 0.5}%`);
  track.addEventListener("input", () => {
    const x = round(unwarp(low + ((high - low) * track.value) / STEPS), digits);
    box.value = x;
    track.setAttribute("aria-valuetext", x);
    onChange(x);
  });
  box.addEventListener("change", () => {
    if (!Number.isFinite(box.valueAsNumber)) return;
    set(box.valueAsNumber);
    onChange(box.valueAsNumber);
  });
  set(value);
  return { element, set };
}
