// The page's state is the address's fragment, so that Back works and a view can be shared.
// Text from the service only ever becomes text nodes.

const PAGE = 10;
const HISTORY = 200;
const UNSHOWN = ["item", "title", "available", "description"];

const $ = (id) => document.getElementById(id);
const state = () => new URLSearchParams(location.hash.slice(1));
const titles = new Map();
let health, overview, showing = 0, searching = 0;

function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

const button = (text, onclick, properties) => make("button", { type: "button", onclick, ...properties }, text);
const quiet = (text, tag = "span") => make(tag, { className: "quiet" }, text);

function say(id, text) {
  $(id).textContent = text || "";
  $(id).hidden = !text;
}

async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const reply = await fetch(path, { headers, ...(body && { method: "POST", body: JSON.stringify(body) }) });
  const answer = await reply.json().catch(() => ({ detail: `The service answered with status ${reply.status}.` }));
  if (!reply.ok) throw Object.assign(new Error(answer.detail), { status: reply.status });
  return answer;
}

/** Change some keys of the state. Any change but of the page starts at the first page again. */
function go(changes) {
  const next = state();
  for (const [key, value] of Object.entries({ offset: null, ...changes })) {
    next.delete(key);
    for (const each of [value].flat()) if (each) next.append(key, each);
  }
  if (`${next}` === `${state()}`) show();
  else location.hash = next;
}

function goAndRead(changes) {
  go(changes);
  $("heading").focus();
}

const pick = (item) => ({ liked: [...new Set([...state().getAll("liked"), item])], similar: null });

function age(seconds) {
  const [size, unit] = [[31557600, "year"], [86400, "day"], [3600, "hour"], [60, "minute"]].find(([n]) => seconds >= n) ?? [];
  return size ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / size), unit) : "just now";
}

function showHealth() {
  document.title = `kgrec: ${($("dataset").textContent = health.dataset)}`;
  const facts = [
    `${health.model}, version ${health.version}`,
    `trained ${age(health.model_age_seconds)}`,
    health.data_until && `data until ${health.data_until.slice(0, 10)}`,
    `${health.available_items.toLocaleString("en")} items available${health.new_items ? `, ${health.new_items} new` : ""}`,
  ];
  $("facts").replaceChildren(...facts.filter(Boolean).map((fact) => make("li", {}, fact)));
  say("problem", health.problem);
}

function showControls() {
  const columns = overview.columns.filter(({ name }) => !UNSHOWN.includes(name));
  const examples = columns.map(({ example }) => example).filter((text) => text && text.length < 60).slice(0, 4);
  const add = (text) => go({ where: [$("where").value.trim(), text].filter(Boolean).join(" and ") });
  $("where").placeholder = examples[0] ?? "title != 'Postage'";
  $("examples").replaceChildren(...(examples.length ? [quiet("Try"), ...examples.map((text) => button(text, () => add(text)))] : []));
  const groups = columns.filter(({ kind, name }) => kind === "text" || kind === "list" || name === "year");
  $("cap").replaceChildren(new Option("no limit", ""), ...groups.map(({ name }) => new Option(name, name)));
  const others = Object.entries(overview.aliases).filter(([, version]) => version !== health.version);
  const options = others.sort().map(([alias, version]) => new Option(`${alias}, version ${version}`, alias));
  $("against").replaceChildren(new Option("nothing", ""), ...options);
  const worded = (rule) => (typeof rule === "string" ? rule : Array.isArray(rule) ? rule.join(", ") : Object.entries(rule).map((pair) => pair.join(": ")).join(", "));
  const rules = Object.entries(overview.rules).map(([name, rule]) => `${name.replace("_", " ")} ${worded(rule)}`);
  say("standing", rules.length && `Standing rules: ${rules.join(" · ")}`);
}

function showChosen(now) {
  const chip = (text, changes) =>
    make("li", {}, button(`${text} ✕`, () => (go(changes), $("search").focus({ preventScroll: true }), closeMatches()), { ariaLabel: `Remove ${text}` }));
  const liked = now.getAll("liked"), title = (item) => titles.get(item) ?? item;
  $("chosen").replaceChildren(
    ...now.getAll("user").map((user) => chip(`User ${user}`, { user: null })),
    ...liked.map((item) => chip(title(item), { liked: liked.filter((other) => other !== item) })),
    ...now.getAll("similar").map((item) => chip(`Similar to ${title(item)}`, { similar: null })),
  );
}

function showHistory(events) {
  $("history").hidden = !events?.length;
  if (!events?.length) return;
  const rows = events.map(({ item, title, event, is_like, time }) => {
    const what = is_like ? { rating: "liked", interaction: "liked" }[event] ?? event : { rating: "rated low", interaction: "rated low" }[event] ?? event;
    const about = make("div", { className: `quiet ${is_like ? "" : "undone"}` }, [what, time?.slice(0, 10)].filter(Boolean).join(" · "));
    return make("li", {}, button(title, () => goAndRead({ similar: item }), { className: "link", title: "Show similar items" }), about);
  });
  const count = events.length < HISTORY ? `${events.length} event${events.length > 1 ? "s" : ""}` : `latest ${HISTORY} events`;
  const open = $("history").firstChild?.open ?? matchMedia("(min-width: 761px)").matches;
  $("history").replaceChildren(make("details", { open }, make("summary", {}, "History ", quiet(count)), make("ol", {}, rows)));
}

/** The facts lead from the cited item to the listed one, each in its own direction. */
function pathOf({ liked, path }) {
  const node = (name) => make("span", { className: "node" }, name);
  let at = liked.item;
  const steps = path.flatMap((fact) => {
    const isForward = fact.head === at, relation = fact.relation.split(/[./#:]/).filter(Boolean).pop()?.replaceAll("_", " ");
    at = isForward ? fact.tail : fact.head;
    return [make("span", {}, isForward ? `${relation} →` : `← ${relation}`), node(isForward ? fact.tail_name : fact.head_name)];
  });
  return make("div", { className: "path chips" }, node(liked.title), steps);
}

function reasonOf(reason) {
  const text = reason.text.replace(/ \((collaborative|popularity)\)$/, ""), cited = reason.liked?.title;
  const at = cited ? text.indexOf(` ${cited}`) + 1 : 0;
  const words = at ? [text.slice(0, at), make("b", {}, cited), text.slice(at + cited.length)] : text;
  return make("li", { className: `reason ${reason.kind}` }, make("p", {}, words), reason.path.length > 0 && pathOf(reason));
}

function placeOf(place, other) {
  const cell = (value) => (Array.isArray(value) ? value.join(", ") : `${value}`.replace(/T00:00:00\+00:00$/, ""));
  const known = Object.entries(place.attributes).filter(([, value]) => value !== null && cell(value) && cell(value).length < 80);
  const pairs = [...known.slice(0, 4), ["id", place.item]];
  const about = make("p", { className: "about" }, pairs.map(([name, value]) => make("span", {}, quiet(name), ` ${cell(value)}`)));
  const reasons = place.reasons.map(reasonOf);
  const similar = button("Similar", () => goAndRead({ similar: place.item }), { ariaLabel: `Items similar to ${place.title}` });
  const picker = button("+ Pick", () => goAndRead(pick(place.item)), { ariaLabel: `Pick ${place.title}` });
  const there = other?.items.find(({ item }) => item === place.item);
  const move = other && make("span", { className: `move ${there ? "" : "only"}` }, there ? `#${there.rank} there` : "only here");
  const why = other
    ? make("details", { className: "why" }, make("summary", {}, "Why"), about, make("ul", {}, reasons))
    : make("ul", { className: "why" }, reasons);
  return make("li", { className: "place" },
    make("span", { className: "rank" }, place.rank),
    make("div", {}, make("h4", {}, place.title, " ", move), !other && about),
    make("div", { className: "actions" }, similar, picker), why);
}

function listOf(answer, name, other, isServed) {
  return make("section", {},
    other && make("h3", {}, name, quiet(`version ${answer.version}${isServed ? ", served" : ""}`, "div")),
    answer.items.length ? make("ol", { className: "card" }, answer.items.map((place) => placeOf(place, other))) : make("p", { className: "card quiet" }, "No item is left to list."));
}

function showLists(now, [ours, theirs]) {
  const offset = Number(now.get("offset")) || 0, liked = now.getAll("liked").length;
  const whom = [now.has("user") && `user ${now.get("user")}`, liked && `${liked} picked item${liked > 1 ? "s" : ""}`].filter(Boolean);
  $("heading").textContent = now.has("similar") ? `Similar to ${titles.get(now.get("similar")) ?? now.get("similar")}`
    : whom.length ? `For ${whom.join(" and ")}` : "For a new visitor";
  const shared = theirs?.items.filter(({ item }) => ours.items.some((place) => place.item === item)).length;
  const weights = ours.relations.slice(0, 3).map(({ name, weight }) => `${name} ${Math.round(100 * weight)}%`).join(", ");
  $("status").textContent = [theirs && `The two lists share ${shared} of ${ours.items.length} items.`, ...ours.notes,
    !theirs && ours.relations.length > 1 && `Facts that weigh most: ${weights}.`].filter(Boolean).join(" ");
  $("lists").className = theirs ? "compared" : "";
  $("lists").replaceChildren(listOf(ours, health.model, theirs, true), ...(theirs ? [listOf(theirs, now.get("against"), ours)] : []));
  $("pages").replaceChildren(...[
    offset > 0 && button("← Previous", () => goAndRead({ offset: Math.max(0, offset - PAGE) })),
    ours.items.length === PAGE && button("Next →", () => goAndRead({ offset: offset + PAGE })),
  ].filter(Boolean));
}

async function learnTitle(item) {
  const { items } = await ask(`search?${new URLSearchParams({ q: item })}`);
  for (const each of items) titles.set(each.item, each.title);
}

async function show() {
  const now = state(), turn = ++showing, user = now.get("user"), similar = now.get("similar"), liked = now.getAll("liked");
  for (const id of ["where", "cap", "against"]) $(id).value = now.get(id) ?? "";
  const request = {
    ...(similar ? { item: similar } : { user, liked }),
    k: PAGE, offset: Number(now.get("offset")) || 0, explain: true, where: now.get("where"),
    max_per: now.has("cap") ? { [now.get("cap")]: 2 } : {},
    attributes: overview.columns.map(({ name }) => name).filter((name) => !UNSHOWN.includes(name)).slice(0, 12),
  };
  showChosen(now);
  $("lists").ariaBusy = "true";
  try {
    const [answers, history, latest] = await Promise.all([
      Promise.all([null, ...now.getAll("against")].map((version) => ask(similar ? "similar" : "recommend", { ...request, version }))),
      user && ask(`history?${new URLSearchParams({ user, k: HISTORY })}`),
      ask("health"),
      ...[...liked, similar].filter((item) => item && !titles.has(item)).map(learnTitle),
    ]);
    if (turn !== showing) return;
    health = latest;
    for (const { item, title } of [...answers.flatMap(({ items }) => items), ...(history?.events ?? [])]) titles.set(item, title);
    showHealth();
    showChosen(now);
    showHistory(history?.events);
    showLists(now, answers);
    say("error");
    $("results").hidden = false;
  } catch (error) {
    if (turn !== showing) return;
    say("error", error.message);
    $("results").hidden = true;
  }
  $("lists").ariaBusy = "false";
}

function closeMatches() {
  searching++;
  $("matches").hidden = true;
}

async function findMatches() {
  const turn = ++searching, q = $("search").value.trim();
  const { users, items } = await ask(`search?${new URLSearchParams({ q })}`);
  if (turn !== searching) return;
  const row = (text, kind, changes) =>
    make("li", {}, button([make("span", {}, text), quiet(kind)], () => (($("search").value = ""), goAndRead(changes), closeMatches())));
  for (const { item, title } of items) titles.set(item, title);
  const rows = [
    ...users.slice(0, items.length ? 4 : undefined).map((user) => row(user, "user", { user, similar: null })),
    ...items.map(({ item, title }) => row(title, `item ${item}`, pick(item))),
  ];
  $("matches").replaceChildren(...(rows.length ? rows : [quiet("No user or item matches.", "li")]));
  $("matches").hidden = false;
}

function moveAmongMatches(event) {
  const stops = [$("search"), ...$("matches").querySelectorAll("button")], step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (event.key === "Escape") $("search").focus(), closeMatches();
  if (!step) return;
  event.preventDefault();
  if ($("matches").hidden) search();
  else stops.at((stops.indexOf(document.activeElement) + step) % stops.length).focus();
}

async function start() {
  try {
    health = await ask("health");
    showHealth();
    overview = await ask("overview");
  } catch (error) {
    $("login").hidden = error.status !== 401;
    return say("error", error.status !== 401 ? error.message : sessionStorage.token && "That is not the token.");
  }
  $("login").hidden = true;
  $("controls").hidden = false;
  showControls();
  onhashchange = show;
  await show();
}

const search = () => findMatches().catch((error) => say("error", error.message));
const apply = () => go({ where: $("where").value.trim(), cap: $("cap").value, against: $("against").value });
const onSubmit = (id, act) => $(id).addEventListener("submit", (event) => (event.preventDefault(), act()));

onSubmit("login", () => ((sessionStorage.token = $("token").value.trim()), start()));
onSubmit("finder", () => search().then(() => $("matches").querySelector("button")?.click()));
onSubmit("rules", apply);
$("cap").onchange = $("against").onchange = apply;
$("search").oninput = $("search").onclick = search;
$("finder").onkeydown = moveAmongMatches;
$("matches").onmousedown = (event) => event.preventDefault(); // Safari gives a clicked button no focus.
$("finder").addEventListener("focusout", (event) => $("finder").contains(event.relatedTarget) || closeMatches());
start();
