const ROWS_AT_A_TIME = 100;
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

for (const search of document.querySelectorAll(".search")) {
  const [input, status, more] = search.children;
  const rows = [...document.getElementById(search.dataset.table).tBodies[0].rows];
  const texts = rows.map((row) => plain([...row.cells].map((cell) => cell.textContent).join(" ")));
  let limit;
  const show = (newLimit) => {
    limit = newLimit;
    const words = plain(input.value).split(/\s+/);
    let found = 0;
    rows.forEach((row, place) => {
      row.hidden = !words.every((word) => texts[place].includes(word)) || ++found > limit;
    });
    status.textContent = `Showing ${Math.min(found, limit).toLocaleString("en")} of ${found.toLocaleString("en")}`;
    more.hidden = found <= limit;
  };
  input.addEventListener("input", () => show(ROWS_AT_A_TIME));
  more.addEventListener("click", () => show(limit * 5));
  show(ROWS_AT_A_TIME);
}

// MLflow shows the page in a sandboxed frame, which follows no link and downloads no file.
if (window.top !== window) {
  document.getElementById("framed").hidden = false;
  for (const files of document.querySelectorAll(".files")) files.hidden = true;
  for (const link of document.querySelectorAll("nav a")) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      window.scrollBy(0, document.querySelector(link.getAttribute("href")).getBoundingClientRect().top);
    });
  }
}
