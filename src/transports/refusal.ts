import { log } from '../base/logger.ts'
import { clip } from '../base/text.ts'
import type { Member } from '../bus/transport.ts'
import type { Message } from '../message/message.ts'
import { innerType } from '../message/reserved.ts'

/** Logs why a message can never be sent. */
export function refuse({ logger }: Member, message: Message, why: string): 'refused' {
  log(logger, 'warn', `Failed to publish ${clip(innerType(message), 100)}. ${why}`)
  return 'refused'
}
