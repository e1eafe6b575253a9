// Users' text only ever enters the page through textContent and append.
function make(tag, attributes, ...children) {
  const isSvg = ["svg", "line", "circle", "rect", "text", "polygon", "polyline", "path"].includes(tag);
  const element = isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}
