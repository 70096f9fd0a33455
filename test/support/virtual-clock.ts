import { seededRandom } from '../../src/testing/random.ts'

const realSetImmediate = setImmediate

/** Replaces timers, `performance.now` and `Math.random`. With many timers it is far faster than general fake timers. */
export function startVirtualClock(seed) {
  const byMillisecond = new Map()
  let now = 0
  const schedule = (timer) => {
    const at = now + Math.max(1, Math.ceil(timer.delay))
    if (byMillisecond.has(at)) byMillisecond.get(at).push(timer)
    else byMillisecond.set(at, [timer])
    return timer
  }
  const start =
    (repeats) =>
    (callback, delay = 0) =>
      schedule({
        callback,
        delay,
        repeats,
        cleared: false,
        unref() {
          return this
        },
      })
  const clear = (timer) => {
    if (timer) timer.cleared = true
  }
  const advance = async (ms) => {
    await new Promise(realSetImmediate)
    for (const end = now + ms; now < end; ) {
      const due = byMillisecond.get(++now)
      if (!due) continue
      byMillisecond.delete(now)
      let ran = false
      for (const timer of due) {
        if (timer.cleared) continue
        ran = true
        timer.callback()
        if (timer.repeats) schedule(timer)
      }
      if (ran) await new Promise(realSetImmediate)
    }
  }
  const real = { setTimeout, setInterval, clearTimeout, clearInterval }
  const [realNow, realRandom] = [performance.now, Math.random]
  Object.assign(globalThis, {
    setTimeout: start(false),
    setInterval: start(true),
    clearTimeout: clear,
    clearInterval: clear,
  })
  performance.now = () => now
  Math.random = seededRandom(seed)
  const stop = () => {
    Object.assign(globalThis, real)
    performance.now = realNow
    Math.random = realRandom
  }
  return { advance, stop }
}

export async function withVirtualClock(seed, body) {
  const { advance, stop } = startVirtualClock(seed)
  try {
    return await body(advance)
  } finally {
    stop()
  }
}
