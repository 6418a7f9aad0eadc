// Keeps a page current: waits for an event, fetches the page again, and swaps the parts that differ.

const WAIT_SECONDS = 25;
const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

// Each live part as the gateway last sent it, before anything here or the reader changed it.
const sent = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let watched = document.body.dataset;
let fetches = 0;

const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];
const TIME_FORMS = {
  full: (time) => time.toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
  clock: (time) =>
    time.toDateString() === new Date().toDateString()
      ? time.toLocaleTimeString([], { hourCycle: "h23" })
      : time.toLocaleString([], { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" }),
  relative(time) {
    const seconds = (time - Date.now()) / 1000;
    const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
    return unit ? new Intl.RelativeTimeFormat("en").format(Math.round(seconds / size), unit) : "just now";
  },
};

function localiseTimes() {
  for (const element of document.querySelectorAll("time[data-form]")) {
    const time = new Date(element.dateTime);
    const text = TIME_FORMS[element.dataset.form](time);
    if (element.textContent !== text) element.textContent = text;
    element.title = time.toString();
  }
}

// What the reader has focused, folded or scrolled stays as it was.
function swap(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  for (const details of fresh.querySelectorAll("details[id]")) {
    details.open = document.getElementById(details.id)?.open ?? details.open;
  }
  const scrolled = [...part.querySelectorAll(".scroll")].map((box) => [box.id, box.scrollLeft]);
  part.replaceChildren(...fresh.childNodes);
  for (const [id, left] of scrolled) document.getElementById(id)?.scrollTo({ left });
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function get(url) {
  const response = await fetch(url, { signal: AbortSignal.timeout((WAIT_SECONDS + 10) * 1000) });
  if (response.status === 401) location.reload();
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

export async function refresh() {
  const mine = ++fetches;
  const page = new DOMParser().parseFromString(await get(location.href), "text/html");
  // A click is lost if what was pressed is swapped before it is let go.
  while (document.querySelector("[data-live] :active")) await pause(0.1);
  if (mine !== fetches) return;
  for (const fresh of page.querySelectorAll("[data-live]")) {
    if (sent.get(fresh.id) === fresh.innerHTML) continue;
    sent.set(fresh.id, fresh.innerHTML);
    swap(document.getElementById(fresh.id), fresh);
  }
  document.title = page.title;
  watched = page.body.dataset;
  localiseTimes();
}

async function nextChange() {
  if (watched.every) return pause(watched.every);
  const query = new URLSearchParams({ after: watched.after, wait: WAIT_SECONDS });
  if (watched.contract) query.set("contract", watched.contract);
  await get(`/changes?${query}`);
}

export async function keepCurrent() {
  localiseTimes();
  const offline = document.getElementById("offline");
  while (watched.after || watched.every) {
    // A browser has six connections to a host, which tabs in the background must not hold.
    while (document.hidden) await pause(0.5);
    try {
      if (offline.hidden) await nextChange();
      await refresh();
      offline.hidden = true;
    } catch {
      offline.hidden = false;
    }
    await pause(offline.hidden ? 0.5 : 2);
  }
}
