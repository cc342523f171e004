// The explorer: the address holds the view, and every change of the view asks the service again.

import { asCurl, asPython, call, key, solve } from "./api.js";
import { drawMap, drawProfile } from "./plots.js";
import { makeSlider, round } from "./slider.js";

const FRAMES = 80;
const byId = (id) => document.getElementById(id);
const spread = ([low, high], count) => Array.from({ length: count }, (_, i) => low + ((high - low) * i) / (count - 1));
const span = (name, ends) => `${name} from ${ends.map((end) => round(end)).join(" to ")}`;

const startOf = (card) => card.validation.data?.t_min ?? 0;

let versions = [];
let view = null; // { card, field, mu, t, overlay, setTime }
let isAsking = false;
let changes = 0;
let opened = 0;
let addressTimer;

function complain(error) {
  byId("problem").textContent = error?.message ?? "";
  byId("problem").hidden = !error;
  if (error?.status === 401) byId("key-form").hidden = false;
}

const guarded = (action) => (event) => action(event).catch(complain);

function fill(select, entries, chosen) {
  select.replaceChildren(...entries.map(([value, text]) => new Option(text ?? value, value)));
  select.value = entries.some(([value]) => value === chosen) ? chosen : entries[0][0];
}

/** The view as a request. On a line the times are t, and then those of the space–time map. */
function request({ withMap }) {
  const { card, field, mu, t } = view;
  const axis = ([start, stop]) => ({ start, stop, num: card.domain.y ? 64 : 256 });
  const map = withMap && !card.domain.y ? spread([startOf(card), Math.max(t, card.validation.region.t_max)], FRAMES) : [];
  const space = { x: axis(card.domain.x), ...(card.domain.y && { y: axis(card.domain.y) }) };
  if (card.domain.z) space.z = [(card.domain.z[0] + card.domain.z[1]) / 2]; // A volume shows its middle plane.
  return { model: `${card.name}@${card.version}`, mu: { ...mu }, ...space, ...(card.domain.t && { t: [t, ...map] }), field };
}

/** One request is under way at a time, and the last one sent is always for the current view. */
async function refresh() {
  changes++;
  clearTimeout(addressTimer);
  addressTimer = setTimeout(writeAddress, 150); // Browsers limit how often it may change.
  if (isAsking) return;
  isAsking = true;
  byId("answer").setAttribute("aria-busy", true);
  for (let answered = 0; answered < changes; ) {
    answered = changes;
    const [body, { card, overlay }] = [request({ withMap: true }), view];
    try {
      const answer = await solve(body);
      const check = overlay && (await solveNumerically(body, answer));
      if (card === view.card) draw(body, answer, check);
      complain(null);
      byId("answer").classList.remove("failed");
    } catch (error) {
      complain(error);
      byId("answer").classList.add("failed");
    }
    byId("answer").setAttribute("aria-busy", false);
    await new Promise(requestAnimationFrame);
    if (answered < changes) byId("answer").setAttribute("aria-busy", true);
  }
  isAsking = false;
}

const solveNumerically = (body, answer) =>
  answer.source === "solver" ? answer : solve({ ...body, t: body.t?.slice(0, 1), fallback: "always" });

function draw(body, answer, check) {
  const { domain } = view.card;
  const [start, times] = [startOf(view.card), body.t ?? [0]];
  const [count, across] = [body.x.num, span("x", domain.x)];
  // A plane's profile runs along x, halfway up.
  const line = ({ u }) => spread(domain.x, count).map((_, i) => u[domain.y ? i * count + count / 2 : i]);
  drawProfile(spread(domain.x, count), line(answer), check && line(check));
  byId("map").classList.toggle("plane", Boolean(domain.y));
  drawMap(
    domain.y
      ? { columns: count, rows: count, valueAt: (i, j) => answer.u[i * count + j], across, up: span("y", domain.y), marker: count / 2 / (count - 1) }
      : { columns: count, rows: FRAMES, valueAt: (i, j) => answer.u[(body.t ? j + 1 : 0) * count + i], across, up: body.t ? span("t", [start, times.at(-1)]) : "steady", marker: (times[0] - start) / (times.at(-1) - start) || 0 },
  );
  byId("source").textContent = byId("source").className = answer.source;
  byId("estimate").textContent = `answered, with an estimated error of ${round(100 * answer.estimate, 2)}%`;
  const values = Object.entries({ ...body.mu, ...(body.t && { t: body.t[0] }) }).map(([name, value]) => `${name} = ${value}`);
  byId("shown").textContent = `${body.field} at ${values.join(", ")}`;
}

function writeAddress() {
  const { model, mu, t, field } = request({ withMap: false });
  const named = Object.entries(mu).map(([name, value]) => [`mu.${name}`, value]);
  const entries = [["model", model], ["field", field], ...named, ...(t ? [["t", t[0]]] : []), ...(view.overlay ? [["overlay", 1]] : [])];
  history.replaceState(null, "", `#${new URLSearchParams(entries)}`);
}

/** Show a model, with whatever of `wanted` suits it. */
async function open(reference, wanted) {
  const mine = ++opened;
  const card = await call(`v1/models/${encodeURIComponent(reference)}`);
  if (mine !== opened) return;
  const { region, measured } = card.validation;
  const own = versions.filter((entry) => entry.name === card.name);
  const label = (entry) => `${entry.version}${entry.default ? " (default)" : entry.parent ? " (fine-tuned)" : ""}`;
  fill(byId("model"), [...new Set(versions.map((entry) => entry.name))].map((name) => [name]), card.name);
  fill(byId("version"), own.map((entry) => [entry.version, label(entry)]), card.version);
  fill(byId("field"), card.fields.map((name) => [name]), wanted.get("field"));
  byId("description").textContent = card.description;
  const isFromData = Boolean(card.validation.data); // It has no solver, and knows nothing beyond its runs.
  Object.assign(byId("overlay"), { checked: wanted.has("overlay") && !isFromData, disabled: isFromData });
  byId("play").disabled = !card.domain.t;

  const given = (name, otherwise) => (Number.isFinite(parseFloat(wanted.get(name))) ? parseFloat(wanted.get(name)) : otherwise);
  view = { card, field: byId("field").value, mu: {}, t: given("t", round(startOf(card) + (region.t_max - startOf(card)) / 25, 7)), overlay: byId("overlay").checked };
  const sliders = card.parameters.map((name) => {
    const [[low, high], [least, most]] = [region.mu[name], measured.mu[name]];
    const reach = isFromData ? [least, most] : [least, most + Math.max(most - least, Math.abs(most) / 2) || 1];
    view.mu[name] = given(`mu.${name}`, low < high ? round(low + (high - low) / (isFromData ? 2 : 20)) : low);
    const onChange = (value) => ((view.mu[name] = value), refresh());
    return makeSlider({ name, reach, trained: [low, high], isLog: least > 0 && most > 20 * least, value: view.mu[name], onChange });
  });
  const onChange = (value) => ((view.t = value), refresh());
  const time = makeSlider({ name: "t", reach: [startOf(card), (isFromData ? 1 : 2) * region.t_max || 1], trained: [startOf(card), region.t_max], value: view.t, onChange });
  view.setTime = time.set;
  byId("sliders").replaceChildren(...[...sliders, ...(card.domain.t ? [time] : [])].map((slider) => slider.element));
  document.querySelector("main").hidden = false;
  refresh();
}

const address = () => new URLSearchParams(location.hash.slice(1));

async function start(reference = address().get("model")) {
  versions = (await call("v1/models")).models.filter((entry) => !entry.error);
  byId("key-form").hidden = true;
  const isKnown = versions.some((entry) => [entry.model, entry.name].includes(reference));
  await open(isKnown ? reference : "cdr", isKnown ? address() : new URLSearchParams());
  if (reference && !isKnown) byId("description").textContent = `There is no ${reference} here, so this is cdr.`;
}

async function finetune() {
  const { model, mu } = request({ withMap: false });
  const [bar, status, cancel] = byId("job").children;
  let job = await call("v1/finetune", { body: { model, mu, t_max: Math.max(view.t, view.card.validation.region.t_max) } });
  cancel.onclick = guarded(() => call(`v1/jobs/${job.id}`, { method: "DELETE" }));
  byId("job").hidden = cancel.hidden = false;
  byId("finetune").disabled = true;
  try {
    while (["queued", "running"].includes(job.status)) {
      [bar.value, status.textContent] = [job.progress, job.stage ?? job.status];
      await new Promise((resolve) => setTimeout(resolve, 300));
      job = await call(`v1/jobs/${job.id}`);
    }
  } finally {
    [byId("finetune").disabled, cancel.hidden, bar.value] = [false, true, job.progress];
  }
  status.textContent = job.error ?? job.status;
  if (job.result) {
    const [before, after] = [job.result.error_before, job.result.error_after].map((error) => round(100 * error, 2));
    status.textContent = `The error fell from ${before}% to ${after}%.`;
    await start(job.result.model);
  }
}

async function download() {
  const response = await call("v1/solve", { body: request({ withMap: true }), accept: "text/csv" });
  const href = URL.createObjectURL(await response.blob());
  Object.assign(document.createElement("a"), { href, download: `${view.card.name}.csv` }).click();
  URL.revokeObjectURL(href);
}

/** The text is shown too, because a page served without HTTPS gets no clipboard. */
function copy(write) {
  Object.assign(byId("snippet"), { hidden: false, value: write(request({ withMap: false })) }).select();
  navigator.clipboard?.writeText(byId("snippet").value).catch(() => {});
}

function play() {
  const button = byId("play");
  button.ariaPressed = button.ariaPressed !== "true";
  button.textContent = button.ariaPressed === "true" ? "Pause" : "Play";
  (function advance() {
    if (button.ariaPressed !== "true") return;
    const start = startOf(view.card);
    const duration = view.card.validation.region.t_max - start;
    view.t = round(start + ((view.t - start + duration / 400) % duration || 0));
    view.setTime(view.t);
    refresh();
    requestAnimationFrame(advance);
  })();
}

byId("model").onchange = guarded((event) => open(event.target.value, new URLSearchParams()));
byId("version").onchange = guarded((event) => open(`${view.card.name}@${event.target.value}`, address()));
byId("field").onchange = (event) => ((view.field = event.target.value), refresh());
byId("overlay").onchange = (event) => ((view.overlay = event.target.checked), refresh());
byId("play").onclick = play;
byId("finetune").onclick = guarded(finetune);
byId("download").onclick = guarded(download);
byId("copy-curl").onclick = () => copy(asCurl);
byId("copy-python").onclick = () => copy(asPython);
byId("key-form").onsubmit = guarded(async (event) => {
  event.preventDefault();
  key.set(byId("key").value.trim());
  await start();
});
addEventListener("hashchange", guarded(() => start()));
start().catch(complain);
