import { guard, type Logger } from '../base/logger.ts'
import type { Message } from '../message/message.ts'
import { requireUserType } from '../message/reserved.ts'

/** Runs when the message arrives. It may be async; nothing waits for it. */
export type MessageHandler = (message: Message) => unknown

/** Handlers by type. A list is replaced, never changed, so a handler may subscribe or unsubscribe as it runs. */
export class Handlers {
  readonly #byType = new Map<string, readonly { handler: MessageHandler; label: string }[]>()
  readonly #logger: Logger

  constructor(logger: Logger) {
    this.#logger = logger
  }

  add(type: string, handler: MessageHandler): () => void {
    const entry = { handler, label: `Handler for ${requireUserType(type)}` }
    this.#byType.set(type, [...(this.#byType.get(type) ?? []), entry])
    return () => {
      const rest = this.#byType.get(type)?.filter((other) => other !== entry) ?? []
      if (rest.length > 0) this.#byType.set(type, rest)
      else this.#byType.delete(type)
    }
  }

  run(message: Message): void {
    const entries = this.#byType.get(message.type)
    if (entries) for (const { handler, label } of entries) guard(this.#logger, label, handler, message)
  }
}
