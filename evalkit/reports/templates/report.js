const table = document.querySelector("#lesson-table");
if (table) {
  const rows = [...table.tBodies[0].rows];
  const filters = document.querySelector(".filters");
  const [search, verdict, shown] = filters.children;
  filters.hidden = false;
  filters.addEventListener("input", () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      row.hidden =
        !words.every((word) => text.includes(word)) ||
        (verdict.value !== "" && row.dataset.verdict !== verdict.value);
    }
    shown.value = `${rows.filter((row) => !row.hidden).length} of ${rows.length}`;
  });

  const showAll = document.querySelector("#show-all");
  showAll.hidden = !table.classList.toggle("short", rows.length > 30);
  showAll.addEventListener("click", () => {
    table.classList.remove("short");
    showAll.hidden = true;
  });

  const heads = [...table.querySelectorAll("th:has(button)")];
  heads.forEach((head, column) =>
    head.addEventListener("click", () => {
      const sign = head.ariaSort === "ascending" ? -1 : 1;
      heads.forEach((other) => other.removeAttribute("aria-sort"));
      head.ariaSort = sign > 0 ? "ascending" : "descending";
      const key = (row) => parseFloat(row.cells[column].dataset.sort);
      // Unknown values go last in either direction.
      rows.sort((a, b) => isNaN(key(a)) - isNaN(key(b)) || sign * (key(a) - key(b)) || 0);
      table.tBodies[0].append(...rows);
    }),
  );
}

// The long tail of flipped tasks stays folded.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details")) {
    details.open ||= !details.querySelector("details");
  }
});
