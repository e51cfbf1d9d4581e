// The body of a function that returns the page's text whose contrast is under 4.5:1, as WCAG 2 measures it.

// Every kind of label and notice is measured, whether or not this page has one.
for (const kind of ["pill", "pill running", "pill won", "pill lost", "pill waiting", "notice"]) {
  for (const parent of document.querySelectorAll("main, .card")) {
    parent.append(Object.assign(document.createElement("p"), { className: kind, textContent: kind }));
  }
}

const canvas = document.createElement("canvas").getContext("2d", { willReadFrequently: true });

/** Of the colours painted one over another. */
function luminance(colours) {
  for (const colour of colours) {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
  }
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = Array.from(canvas.getImageData(0, 0, 1, 1).data, (byte) => linear(byte / 255));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

const backgrounds = (element) =>
  element ? [...backgrounds(element.parentElement), getComputedStyle(element).backgroundColor] : [];

function contrast(element) {
  const style = getComputedStyle(element);
  // A coordinate lies on the board, of which a dark square is the darkest part.
  const board = element.matches(".coordinate") ? [getComputedStyle(document.querySelector(".dark, .wood")).fill] : [];
  const behind = [...backgrounds(element), ...board];
  const ink = element instanceof SVGElement ? style.fill : style.color;
  const levels = [luminance(behind) + 0.05, luminance([...behind, ink]) + 0.05];
  return Math.max(...levels) / Math.min(...levels);
}

const hasText = (element) => [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
return [...document.querySelectorAll("body :not(title, :disabled, [aria-disabled=true])")]
  .filter((element) => hasText(element) && element.checkVisibility() && contrast(element) < 4.5)
  .map((element) => `${element.textContent}: ${contrast(element).toFixed(2)}`);
