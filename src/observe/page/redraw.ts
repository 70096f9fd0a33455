// A redraw changes the page in place, and never closes, moves or unselects what the reader is on.

export function holdsSelection(node: Node): boolean {
  const selection = getSelection()
  return selection?.isCollapsed === false && selection.getRangeAt(0).intersectsNode(node)
}

export const holdsReader = (node: Node): boolean => node.contains(document.activeElement) || holdsSelection(node)

/** Nodes that have no key, or the same one, are told apart by their order. */
function byKey(nodes: ChildNode[]): Map<string, ChildNode> {
  const counts = new Map<string, number>()
  return new Map(
    nodes.map((node) => {
      const key = `${node.nodeName} ${(node as Partial<HTMLElement>).dataset?.key}`
      counts.set(key, (counts.get(key) ?? 0) + 1)
      return [`${counts.get(key)} ${key}`, node]
    }),
  )
}

/** It leaves `open` alone, which is the reader's once an element is on the page. */
function update(shown: ChildNode, wanted: ChildNode): void {
  if (shown.isEqualNode(wanted)) return
  if (shown instanceof HTMLElement) {
    shown.className = (wanted as HTMLElement).className
    fill(shown, Array.from(wanted.childNodes))
  } else if (!holdsSelection(shown)) shown.nodeValue = wanted.nodeValue
}

/** While the reader is among the children, they keep their order, and new ones go last. */
export function fill(parent: HTMLElement, children: ChildNode[]): void {
  const [shown, wanted] = [byKey(Array.from(parent.childNodes)), byKey(children)]
  const [isRead, isSelected] = [holdsReader(parent), holdsSelection(parent)]
  for (const [key, node] of shown) {
    const next = wanted.get(key)
    if (next) update(node, next)
    else if (!isSelected && !node.contains(document.activeElement)) node.remove()
    else if (node instanceof HTMLElement) node.classList.add('outdated')
  }
  let place = isRead ? null : parent.firstChild
  for (const [key, next] of wanted) {
    const node = shown.get(key) ?? next
    if (node === place) place = node.nextSibling
    else if (!isRead || node === next) parent.insertBefore(node, place)
  }
}

/** Scrolls by as much as the parts above the reader have grown or shrunk. */
export function keepingPlace(redraw: () => void): void {
  const selection = getSelection()
  const anchor = selection?.isCollapsed === false ? selection.anchorNode?.parentElement : document.activeElement
  const before = anchor?.getBoundingClientRect()
  redraw()
  if (!anchor || anchor === document.body || !before || before.bottom < 0 || before.top > innerHeight) return
  const shift = anchor.getBoundingClientRect().top - before.top
  if (Math.abs(shift) >= 1) scrollBy(0, shift)
}
