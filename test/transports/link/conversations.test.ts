import { testConversations } from '../../support/conversation.ts'
import { typeScriptMember } from '../../support/driven.ts'

testConversations(typeScriptMember)
