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

/** `fill` keeps it open if the reader has opened the one with this key. */
export function folded(key: string, summary: Child, ...children: Child[]): HTMLElement {
  const element = html('details', '', html('summary', '', summary), ...children)
  element.dataset.key = key
  return element
}

/** Leaves the children alone if they would be the same, so that their text can be selected and copied. */
export function fill(parent: HTMLElement, children: HTMLElement[]): void {
  const foldsIn = (element: HTMLElement): HTMLDetailsElement[] => Array.from(element.querySelectorAll('details'))
  const opened = new Set(foldsIn(parent).flatMap(({ open, dataset }) => (open ? [dataset.key] : [])))
  for (const fold of children.flatMap(foldsIn)) fold.open = opened.has(fold.dataset.key)
  const isSame = (child: HTMLElement, index: number): boolean => child.isEqualNode(parent.children[index] ?? null)
  if (children.length !== parent.childElementCount || !children.every(isSame)) parent.replaceChildren(...children)
}
