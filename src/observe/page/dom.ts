// Everything on the page is built through these, from nodes and text. No string is ever parsed as HTML.
type Child = Node | string

export function html(tag: string, className: string, ...children: Child[]): HTMLElement {
  const element = document.createElement(tag)
  element.className = className
  element.append(...children)
  return element
}

export function svg(tag: string, attributes: Record<string, string | number>, ...children: Child[]): SVGElement {
  const element = document.createElementNS('http://www.w3.org/2000/svg', tag)
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value))
  element.append(...children)
  return element
}

export function byId<Found extends HTMLElement>(id: string): Found {
  return document.getElementById(id) as Found
}

export function setText(id: string, text: string): void {
  if (byId(id).textContent !== text) byId(id).textContent = text
}

/** `fill` takes elements with one key for the same thing, from one redraw to the next. */
export function keyed<Keyed extends HTMLElement>(key: string, element: Keyed): Keyed {
  element.dataset.key = key
  return element
}

export function folded(key: string, summary: Child, ...children: Child[]): HTMLDetailsElement {
  return keyed(key, html('details', '', html('summary', '', summary), ...children) as HTMLDetailsElement)
}
