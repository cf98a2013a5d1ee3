// Draws the JSON of api/slos and api/slo. Users' text enters the page only as text nodes.
"use strict";

const REFRESH_MS = 10000;
const AT_RISK = 0.25;
// From the most urgent to the least, which is the order of the table.
const STATES = {
  burning: ["Burning", "bad"],
  breached: ["Breached", "bad"],
  risky: ["At risk", "warn"],
  advice: ["Change mode", "warn"],
  unknown: ["No data", "none"],
  healthy: ["Healthy", "good"],
};
const UNKNOWN_FIGURES = {
  budget_remaining_ratio: null, availability: null, burn_rate: null, breach_probability: null, breach_range: [],
};

const byId = (id) => document.getElementById(id);
let fleet = null;
let only = null;
let detail = null;
let listScroll = 0;

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter(Boolean));
  return node;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const FORMATS = [0, 1, 2, 3, 4].map((digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits }));
const number = (value, digits) => (value == null ? "–" : FORMATS[digits].format(value).replace("-", "−"));
const percent = (share, digits = 1) => (share == null ? "–" : `${number(share * 100, digits)}%`);
const rate = (value) => (value == null ? "–" : `${number(value, value < 10 ? 2 : 0)}×`);

function chance(probability, certain = false) {
  if (probability == null || certain) return percent(probability, 0);
  return probability < 0.01 ? "<1%" : probability > 0.99 ? ">99%" : percent(probability, 0);
}

function duration(minutes) {
  if (minutes < 120) return `${number(minutes, minutes < 60 ? 1 : 0)} min`;
  return minutes < 2880 ? `${number(minutes / 60, minutes < 600 ? 1 : 0)} h` : `${number(minutes / 1440, 0)} days`;
}

const DAY = { day: "numeric", month: "short" };
const CLOCK = { hour: "2-digit", minute: "2-digit" };
const date = (when, parts = { ...DAY, ...CLOCK }) =>
  new Date(typeof when === "number" ? when * 1000 : when).toLocaleString("en-GB", parts);

const isUnseen = (slo) => slo.unproven && !slo.downtime_minutes;

function stateOf(slo) {
  if (slo.stale) return "unknown";
  if (slo.alert === "page" || slo.down) return "burning";
  if (slo.breached) return "breached";
  if (slo.breach_probability > (slo.max_breach ?? AT_RISK) || slo.alert) return "risky";
  // The chance of a breach holds only if the advice is followed.
  if (slo.mode !== slo.current_mode) return "advice";
  return slo.error || slo.unproven ? "unknown" : "healthy";
}

function badge(slo) {
  const [word, tone] = STATES[slo.state];
  return html("span", { class: `state ${tone}` }, word);
}

const labelsOf = (slo) => Object.entries(slo.labels ?? {}).map(([key, value]) => `${key}=${value}`);
const linkTo = (slo) => `#${encodeURIComponent(slo.service)}`;

function runsOut(slo) {
  if (slo.breached) return "spent";
  return slo.hours_to_exhaustion == null ? "–" : duration(slo.hours_to_exhaustion * 60);
}

function order(slo) {
  return slo.mode && `${slo.mode === slo.current_mode ? "Stay in" : "Switch to"} ${slo.mode}`;
}

function row(slo) {
  const left = slo.budget_remaining_ratio;
  const level = html("span", {});
  level.style.width = `${100 * Math.max(0, left ?? 0)}%`;
  const advice = slo.error ? "Check the error" : slo.stale ? "Check the data" : slo.unproven ? "Check the query" : order(slo);
  return html("tr", {},
    html("th", { scope: "row" },
      html("a", { href: linkTo(slo) }, slo.service),
      html("div", { class: "quiet" }, labelsOf(slo).join(" · "))),
    html("td", {}, badge(slo)),
    html("td", { class: "number" }, chance(slo.breach_probability, slo.breached)),
    html("td", { class: "number" }, percent(left),
      html("span", { class: `bar ${slo.stale || slo.unproven ? "none" : left < 0.1 ? "bad" : left < 0.3 ? "warn" : "good"}` }, level)),
    html("td", { class: `number wide ${slo.burn_rate > 6 ? "hot" : ""}` }, rate(slo.burn_rate)),
    html("td", { class: "number wide" }, runsOut(slo)),
    html("td", { class: "wide" }, advice));
}

function drawFleet() {
  for (const button of byId("filters").children) {
    const count = fleet.slos.filter((slo) => slo.state === button.value).length;
    button.firstChild.textContent = number(count, 0);
    button.classList.toggle("zero", !count);
    button.setAttribute("aria-pressed", only === button.value);
  }
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const shown = fleet.slos.filter(
    (slo) => (!only || slo.state === only) && words.every((word) => slo.text.includes(word)));
  byId("rows").replaceChildren(...shown.map(row));
  byId("shown").textContent = shown.length
    ? `Showing ${number(shown.length, 0)} of ${number(fleet.slos.length, 0)}, the most urgent first.`
    : "No SLO matches.";
}

function ticksOf(low, high) {
  const step = [0.1, 0.25, 0.5, 1, 2, 5, 10, 25, 100].find((each) => (high - low) / each <= 7) ?? -low;
  const ticks = [];
  for (let index = Math.ceil(low / step); index * step <= high; index++) ticks.push(index * step + 0);
  return ticks;
}

function timeTicks(first, last, most) {
  const steps = [1 / 6, 1, 3, 6, 12, 24, 48, 96, 168, 336, 720, 2160, 8760];
  const step = 3600 * (steps.find((hours) => (last - first) / 3600 / hours <= most) ?? 87600);
  const offset = 60 * new Date(first * 1000).getTimezoneOffset();
  const ticks = [];
  for (let at = Math.ceil((first - offset) / step) * step + offset; at <= last; at += step) ticks.push(at);
  return ticks.map((at) => [at, date(at, step < 86400 ? CLOCK : DAY)]);
}

function chart({ past, future, gaps, incidents }, width) {
  const height = 300, left = 52, right = width - 8, top = 22, bottom = height - 26;
  const first = past.times[0], now = past.times.at(-1), last = future?.times.at(-1) ?? now;
  // The far tail of the band would flatten all the rest, so the axis stops short of it.
  const present = past.remaining.findLast((share) => share != null) ?? 0;
  const floor = Math.min(present, 0) * 1.5 - 1;
  const values = [...past.remaining, ...(future?.low ?? [])].filter((share) => share != null);
  const lowest = Math.max(Math.min(0, ...values), floor);
  const low = lowest - 0.06 * (1 - lowest);
  const x = (at) => left + ((right - left) * (at - first)) / (last - first || 1);
  const y = (share) => top + ((bottom - top) * (1 - share)) / (1 - low);
  const points = (times, shares) => times.map((at, index) => `${x(at)},${y(Math.max(shares[index], low - 1e3))}`);
  const line = (times, shares) => points(times, shares)
    .map((point, index) => (shares[index] == null ? "" : (shares[index - 1] == null ? "M" : "L") + point)).join("");
  const band = (under, over) => svg("polygon", {
    class: "band", points: [...points(future.times, under), ...points(future.times, over).reverse()].join(" "),
  });
  const stripe = (kind, start, end) => svg("rect", {
    class: kind, x: x(Math.max(start, first)), y: top, height: bottom - top,
    width: Math.max(x(end) - x(Math.max(start, first)), 2),
  });
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "The share of the error budget that is left, over time" },
    svg("clipPath", { id: "plot" }, svg("rect", { x: left, y: top - 2, width: right - left, height: bottom - top + 2 })),
    ticksOf(low, 1).flatMap((share) => [
      svg("line", { class: share ? "grid" : "zero", x1: left, x2: right, y1: y(share), y2: y(share) }),
      svg("text", { x: left - 6, y: y(share) + 4, "text-anchor": "end" }, percent(share, 0))]),
    timeTicks(first, last, width / 65).filter(([at]) => x(at) < right - 18).flatMap(([at, text]) => [
      svg("line", { class: "grid", x1: x(at), x2: x(at), y1: bottom, y2: bottom + 5 }),
      svg("text", { x: x(at), y: bottom + 19, "text-anchor": "middle" }, text)]),
    svg("g", { "clip-path": "url(#plot)" },
      gaps.map(([start, end]) => stripe("gap", start, end)),
      incidents.map(({ start, end }) => stripe("incident", start, end)),
      future && [band(future.low, future.high), band(future.lower, future.upper),
        svg("path", { class: "median", d: line(future.times, future.median) })],
      svg("path", { class: "past", d: line(past.times, past.remaining) })),
    svg("line", { class: "now", x1: x(now), x2: x(now), y1: top - 4, y2: bottom }),
    svg("text", { x: Math.min(x(now), right - 12), y: top - 8, "text-anchor": "middle" }, "now"));
}

const isRolling = (slo) => slo.at === slo.period_end;

function summary(slo) {
  const said = [];
  if (slo.error) said.push(`${slo.at ? "The last poll failed" : "This cannot be watched"}: ${slo.error}`);
  if (!slo.at) return said;
  if (slo.unproven) said.push(slo.unproven);
  if (slo.silent_minutes) {
    said.push(`The traffic has stopped: no event has come for ${duration(slo.silent_minutes)}.`);
  } else if (slo.stale) {
    const age = slo.sample_age_minutes;
    said.push(age == null ? "Its query gives no samples." : `No sample has come for ${duration(age)}, so the present state is unknown.`);
  }
  if (slo.incident_since) said.push(`An incident has been in progress since ${date(slo.incident_since)}.`);
  if (slo.breached) {
    said.push(`The error budget is overspent by ${percent(-slo.budget_remaining_ratio)}.`);
  } else if (slo.breach_probability != null) {
    if (slo.hours_to_exhaustion != null && !slo.stale) said.push(`At the last hour's burn rate, the budget runs out in ${runsOut(slo)}.`);
    said.push(`The chance of a breach by ${date(slo.forecast_end)} is ${chance(slo.breach_probability)}${slo.mode ? ", if you follow the advice" : ""}.`);
  }
  if (slo.mode) said.push(`Advice${slo.down ? " for when the outage is over" : ""}: ${order(slo).replace(/^S/, "s")}.`);
  return said;
}

function advice(slo) {
  if (!slo.mode) return ["There is no advice on modes, because this SLO describes none. To get it, add an operator and its modes to a scenario."];
  const said = [`The mode that is running is ${slo.current_mode}. ${order(slo)}.`];
  if (slo.mode !== slo.current_mode && slo.staying_cost >= 0.5) {
    said.push(`Keeping ${slo.current_mode} until the end of the period is expected to cost ${number(slo.staying_cost, 0)} more.`);
  }
  for (const { mode, at, downtime_minutes: minutes } of slo.changes) {
    said.push(at
      ? `If there is no more downtime, switch to ${mode} on ${date(at)}.`
      : `If downtime passes ${duration(minutes)} now, switch to ${mode}.`);
  }
  return said;
}

function table(header, rows, textColumns) {
  const align = (index) => (index < textColumns ? "" : "number");
  return html("div", { class: "scroll" }, html("table", {},
    html("thead", {}, html("tr", {}, header.map((text, index) => html("th", { scope: "col", class: align(index) }, text)))),
    html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map((text, index) => html("td", { class: align(index) }, text)))))));
}

function figures(slo) {
  const tile = (name, value, under) => html("div", {}, html("dt", {}, name), html("dd", {}, value, html("small", {}, under)));
  const [low, high] = slo.breach_range.map((each) => chance(each));
  const used = `${duration(slo.downtime_minutes)} of ${duration(slo.budget_minutes)} used`;
  return html("dl", {},
    tile("Chance of a breach", chance(slo.breach_probability, slo.breached), low !== high && `between ${low} and ${high}`),
    tile("Budget left", percent(slo.budget_remaining_ratio), used),
    tile("Burn rate, last hour", rate(slo.burn_rate), "the budget allows 1×"),
    tile("SLI", percent(slo.availability, 4), `the objective is ${percent(slo.objective, 4)}`),
    tile("Samples cover", percent(slo.coverage), "of the period so far"));
}

function timeline(slo, width) {
  const held = slo.mode ? `, if ${slo.mode} keeps running` : "";
  const count = detail.incident_count;
  return [
    html("h3", {}, "Budget left over time"),
    html("figure", {}, chart(detail, width), html("figcaption", {},
      `The dashed line is the median forecast${held}. The bands hold 50% and 90% of the outcomes. `
      + "Orange stripes are incidents, and grey ones have no samples.")),
    html("h3", {}, "Incidents in this period"),
    count
      ? table(["Began", "Lasted", "Events that failed", "Share of the budget"], detail.incidents.map((each) => [
        date(each.start), duration((each.end - each.start) / 60) + (each.in_progress ? " so far" : ""),
        percent(each.error_ratio, 2), percent(each.budget_ratio)]), 2)
      : html("p", {}, "None has been seen."),
    count > detail.incidents.length && html("p", { class: "quiet" }, `These are the latest ${detail.incidents.length} of ${count}.`),
  ];
}

function drawSlo(name) {
  const slo = fleet.slos.find((each) => each.service === name);
  const page = byId("slo");
  const parts = [html("a", { href: "#" }, "← All SLOs"), html("h2", {}, name, " ", slo && badge(slo))];
  if (!slo) return page.replaceChildren(...parts, html("p", {}, "No SLO has this name."));
  const period = slo.at && (isRolling(slo)
    ? `a rolling window of ${duration(slo.period_minutes)}`
    : `${date(slo.period_start)} to ${date(slo.period_end)}`);
  const about = slo.at ? [`${percent(slo.objective, 4)} of ${slo.counting} in ${period}`] : [];
  const paragraphs = (texts) => texts.map((text) => html("p", {}, text));
  parts.push(
    html("p", { class: "quiet" }, [...about, ...labelsOf(slo)].join(" · ")),
    html("div", { class: `summary ${STATES[slo.state][1]}` }, paragraphs(summary(slo))));
  const known = detail?.service === name;
  if (slo.at) {
    parts.push(figures(slo), ...(known && !isUnseen(slo) ? timeline(slo, page.clientWidth) : []),
      html("h3", {}, "Burn rates"),
      table(Object.keys(slo.burn_rates), [Object.values(slo.burn_rates).map(rate)], 0),
      html("h3", {}, "Advice"), ...paragraphs(advice(slo)),
      slo.notes.length > 0 && html("h3", {}, "Notes"), ...paragraphs(slo.notes));
  }
  if (known) parts.push(html("h3", {}, `Queries, from ${detail.source}`), ...detail.queries.map((text) => html("pre", {}, text)));
  page.replaceChildren(...parts.filter(Boolean));
}

function chosen() {
  try {
    return decodeURIComponent(location.hash.slice(1));
  } catch {
    return location.hash.slice(1);
  }
}

function draw() {
  if (!fleet?.at) return;
  const name = chosen();
  byId("fleet").hidden = Boolean(name);
  byId("slo").hidden = !name;
  document.title = name ? `${name} · Error budgets` : "Error budgets";
  if (name) drawSlo(name); else drawFleet();
}

async function get(path) {
  const reply = await fetch(path, { signal: AbortSignal.timeout(30000) });
  if (!reply.ok) throw new Error(reply.statusText);
  return reply.json();
}

async function loadDetail() {
  const service = chosen();
  if (!fleet?.slos.find((slo) => slo.service === service)?.at) return;
  detail = { service, ...(await get(`api/slo?service=${encodeURIComponent(service)}`)) };
  draw();
}

function warn(text) {
  byId("banner").hidden = !text;
  byId("banner").textContent = text ?? "";
}

function accept(next) {
  const ranks = Object.keys(STATES);
  for (const slo of next.slos) {
    // A query that cannot see errors shows a full budget, which nobody should read as a fact.
    if (isUnseen(slo)) Object.assign(slo, UNKNOWN_FIGURES);
    slo.state = stateOf(slo);
    slo.text = [slo.service, ...labelsOf(slo)].join(" ").toLowerCase();
  }
  next.slos.sort((a, b) => ranks.indexOf(a.state) - ranks.indexOf(b.state)
    || (b.breach_probability ?? 2) - (a.breach_probability ?? 2)
    || a.budget_remaining_ratio - b.budget_remaining_ratio);
  fleet = next;
  byId("clock").textContent = `As of ${date(fleet.at, { ...DAY, ...CLOCK, timeZoneName: "short" })}`;
  draw();
}

async function refresh() {
  try {
    const next = await get(`api/slos?after=${fleet?.cycle ?? ""}`);
    if (next.slos?.length) {
      accept(next);
      await loadDetail();
    }
    const behind = next.now - next.at;
    if (!next.at) warn(`The history is being read from Prometheus: ${percent(next.progress, 0)} is done.`);
    else warn(behind > 3 * next.step_seconds + 30 ? `These figures are ${duration(behind / 60)} old, because the watcher is behind.` : null);
  } catch {
    if (fleet) fleet.cycle = null;
    warn(`The watcher does not answer.${fleet ? ` These figures are from ${date(fleet.at)}.` : ""}`);
  }
  setTimeout(refresh, fleet ? REFRESH_MS : 1000);
}

for (const [value, [word, tone]] of Object.entries(STATES)) {
  const button = html("button", { type: "button", class: tone, value }, html("b", {}), word);
  button.addEventListener("click", () => {
    only = only === value ? null : value;
    draw();
  });
  byId("filters").append(button);
}
byId("search").addEventListener("input", draw);
addEventListener("resize", () => chosen() && draw());
addEventListener("hashchange", () => {
  if (!byId("fleet").hidden) listScroll = scrollY;
  draw();
  scrollTo(0, chosen() ? 0 : listScroll);
  loadDetail().catch(() => warn("The watcher does not answer."));
});
refresh();
