"use strict";
const body = document.querySelector("tbody");
const headings = [...document.querySelectorAll("th")];
const byText = new Intl.Collator("en", { numeric: true }).compare;

headings.forEach((heading, column) => heading.addEventListener("click", () => {
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  headings.forEach(other => other.removeAttribute("aria-sort"));
  heading.ariaSort = direction > 0 ? "ascending" : "descending";
  const cells = [...body.rows].map(row => {
    const { textContent: text, dataset } = row.cells[column];
    return { row, text, number: Number(dataset.number ?? text) };
  });
  // Empty cells go last in either direction.
  cells.sort((a, b) => !a.text - !b.text || direction * (a.number - b.number || byText(a.text, b.text)));
  cells.forEach(cell => body.append(cell.row));
}));
