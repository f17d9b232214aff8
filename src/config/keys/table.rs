//! The one table of the cockpit's commands. Keys, hints, help, the `:` line and the key reference
//! all come from it.

use serde::Deserialize;
use strum::{EnumMessage, EnumProperty};

use super::Key;

/// Where a key acts. A key bound in the focused scope hides the same key in `Anywhere`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::EnumString, EnumMessage)]
pub enum Scope {
    /// Anywhere outside a text field
    Anywhere,
    /// The list of sessions
    List,
    /// The transcript
    Transcript,
    /// An approval card
    Card,
    /// The review of changes
    Review,
    /// A team's work, side by side
    Compare,
    /// The audit log
    Log,
    /// The rules
    Rules,
    /// The queue
    Queue,
    /// The schedules
    Schedules,
    /// While you were away
    Away,
    /// The profiles
    Profiles,
    /// The memory
    Memory,
    /// The chat channels
    Channels,
    /// The editor; it moves and deletes as the composer does, and shift selects
    Editor,
    /// The panes
    Terminal,
    /// The panes, after the prefix; 1 to 9 choose a window, and most keys that act anywhere work too
    Prefix,
    /// A terminal's history
    History,
    /// A team's pane
    Team,
    /// The composer and other text fields
    Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[derive(strum::Display, strum::EnumIter, strum::EnumString, EnumMessage, EnumProperty)]
#[serde(try_from = "String")]
#[strum(serialize_all = "snake_case")]
#[rustfmt::skip]
pub enum Command {
    /// Start a session
    #[strum(props(scope = "Anywhere", keys = "n", hint = "new"))] New,
    /// Write to the selected session
    #[strum(props(scope = "Anywhere", keys = "i", hint = "message"))] Message,
    /// Go to the next approval, or else to a failure or a review
    #[strum(props(scope = "Anywhere", keys = "a", hint = "next"))] NextApproval,
    /// Stop the session and hold its queue
    #[strum(props(scope = "Anywhere", keys = "s", hint = "stop"))] Stop,
    /// Resume the session
    #[strum(props(scope = "Anywhere", keys = "r", hint = "resume"))] Resume,
    /// Switch the session's model
    #[strum(props(scope = "Anywhere", keys = "M", hint = "model"))] Model,
    /// Choose how hard the session's model reasons
    #[strum(props(scope = "Anywhere", keys = "ctrl-e", hint = "effort"))] Effort,
    /// Turn plan mode on or off
    #[strum(props(scope = "Anywhere", keys = "P", hint = "plan mode"))] PlanMode,
    /// Choose what goes unasked in the session
    #[strum(props(scope = "Anywhere", keys = "O", hint = "mode"))] Mode,
    /// Review what the session has changed
    #[strum(props(scope = "Anywhere", keys = "D", hint = "diff"))] Diff,
    /// Undo the session's last turn, or the one under review
    #[strum(props(scope = "Anywhere", keys = "u", hint = "undo"))] UndoTurn,
    /// Undo a turn, and take the agent's conversation back with it
    #[strum(props(scope = "Anywhere", keys = "alt-u", hint = "rewind"))] Rewind,
    /// Bring back what was undone
    #[strum(props(scope = "Anywhere", keys = "ctrl-r", hint = "redo"))] Redo,
    /// Land an isolated session, or take its landing back; mark any other as reviewed
    #[strum(props(scope = "Anywhere", keys = "W", hint = "land"))] Land,
    /// Compare the work of the session's team, side by side
    #[strum(props(scope = "Anywhere", keys = "=", hint = "compare"))] Compare,
    /// Run the project's dev command in a pane of the session
    #[strum(props(scope = "Anywhere", keys = "&", hint = "run dev"))] Dev,
    /// Start a team
    #[strum(props(scope = "Anywhere", keys = "N", hint = "team"))] NewTeam,
    /// Show the session in a pane
    #[strum(props(scope = "Anywhere", keys = "p", hint = "pane"))] InPane,
    /// Move the session into its agent's own interface, or back
    #[strum(props(scope = "Anywhere", keys = "F", hint = "take over"))] TakeOver,
    /// Go on with another agent, which gets a hand-over
    #[strum(props(scope = "Anywhere", keys = "C", hint = "switch agent"))] SwitchAgent,
    /// Start a new session with a hand-over from this one
    #[strum(props(scope = "Anywhere", keys = "Y", hint = "fork"))] Fork,
    /// Compact the conversation, or begin afresh from a summary
    #[strum(props(scope = "Anywhere", keys = "Z", hint = "rollover"))] Rollover,
    /// Show what memory gave the agent in this turn, and why
    #[strum(props(scope = "Anywhere", keys = "w", hint = "why"))] Why,
    /// Search all transcripts
    #[strum(props(scope = "Anywhere", keys = "f ctrl-f", hint = "search"))] Search,
    /// Show tokens, cost and rate limits
    #[strum(props(scope = "Anywhere", keys = "$", hint = "usage"))] Usage,
    /// Set a budget for the day, a session or a team
    #[strum(props(scope = "Anywhere", keys = "%", hint = "budget"))] SetBudget,
    /// Import your conversations with Claude Code and Codex
    #[strum(props(scope = "Anywhere", keys = "H", hint = "import"))] ImportSessions,
    /// Adopt a conversation that runs outside Pilothouse
    #[strum(props(scope = "Anywhere", keys = "alt-h", hint = "adopt"))] Adopt,
    /// Open the demo, while there is no session
    #[strum(props(scope = "Anywhere", keys = "ctrl-t", hint = "demo"))] Demo,
    /// Show the sessions
    #[strum(props(scope = "Anywhere", keys = "1", hint = "sessions"))] Sessions,
    /// Show the approvals
    #[strum(props(scope = "Anywhere", keys = "2", hint = "approvals"))] Approvals,
    /// Show the queue
    #[strum(props(scope = "Anywhere", keys = "3", hint = "queue"))] Queue,
    /// Show what happened while you were away
    #[strum(props(scope = "Anywhere", keys = "b", hint = "while away"))] Away,
    /// Show the profiles
    #[strum(props(scope = "Anywhere", keys = "4", hint = "profiles"))] Profiles,
    /// Show the panes
    #[strum(props(scope = "Anywhere", keys = "5", hint = "panes"))] Panes,
    /// Show the memory
    #[strum(props(scope = "Anywhere", keys = "6", hint = "memory"))] Memory,
    /// Show the chat channels
    #[strum(props(scope = "Anywhere", keys = "7", hint = "chat"))] Channels,
    /// Go to another host
    #[strum(props(scope = "Anywhere", keys = "@", hint = "host"))] Host,
    /// Show the audit log
    #[strum(props(scope = "Anywhere", keys = "L", hint = "log"))] Log,
    /// Show the rules
    #[strum(props(scope = "Anywhere", keys = "U", hint = "rules"))] Rules,
    /// Move up
    #[strum(props(scope = "Anywhere", keys = "k up", hint = "up"))] Up,
    /// Move down
    #[strum(props(scope = "Anywhere", keys = "j down", hint = "down"))] Down,
    /// Scroll up
    #[strum(props(scope = "Anywhere", keys = "pageup ctrl-u", hint = "scroll up"))] PageUp,
    /// Scroll down
    #[strum(props(scope = "Anywhere", keys = "pagedown ctrl-d", hint = "scroll down"))] PageDown,
    /// Go to the top
    #[strum(props(scope = "Anywhere", keys = "g home", hint = "top"))] Top,
    /// Go to the end, and follow it
    #[strum(props(scope = "Anywhere", keys = "G end", hint = "follow"))] Bottom,
    /// Move to the next part of the screen
    #[strum(props(scope = "Anywhere", keys = "tab", hint = "next pane"))] NextPane,
    /// Go back
    #[strum(props(scope = "Anywhere", keys = "esc h left", hint = "back"))] Back,
    /// Filter the sessions or the help; in the memory, search it
    #[strum(props(scope = "Anywhere", keys = "/", hint = "filter"))] Filter,
    /// Type a command
    #[strum(props(scope = "Anywhere", keys = ":", hint = "command"))] Line,
    /// Check the settings, the sandbox and the agents
    #[strum(props(scope = "Anywhere", keys = "alt-d", hint = "doctor"))] Doctor,
    /// Switch the theme, and keep it
    #[strum(props(scope = "Anywhere", keys = "T", hint = "theme"))] Theme,
    /// Show all keys, first those of where you are
    #[strum(props(scope = "Anywhere", keys = "?", hint = "help"))] Help,
    /// Draw the screen afresh, and connect again where the link is down
    #[strum(props(scope = "Anywhere", keys = "ctrl-l", hint = "redraw"))] Redraw,
    /// Close the cockpit; the agents carry on
    #[strum(props(scope = "Anywhere", keys = "q ctrl-c", hint = "quit"))] Quit,

    /// Open the transcript
    #[strum(props(scope = "List", keys = "enter l right", hint = "open"))] Open,
    /// Mark the session; stop, resume, message, land and archive then act on all that are marked
    #[strum(props(scope = "List", keys = "space", hint = "mark"))] Mark,
    /// Mark all that are listed
    #[strum(props(scope = "List", keys = "*", hint = "mark all"))] MarkAll,
    /// List the finished sessions, or fold them away
    #[strum(props(scope = "List", keys = "z", hint = "finished"))] Finished,
    /// Rename the session
    #[strum(props(scope = "List", keys = "e", hint = "rename"))] Rename,
    /// Export the transcript to a file
    #[strum(props(scope = "List", keys = "E", hint = "export"))] ExportSession,
    /// Open a file that its agent has left in /tmp
    #[strum(props(scope = "List", keys = "V", hint = "its /tmp"))] TemporaryFiles,
    /// Show one more path of yours in its sandbox
    #[strum(props(scope = "List", keys = "+", hint = "show a path"))] MountPath,
    /// Archive the session, or close it with a summary
    #[strum(props(scope = "List", keys = "x", hint = "archive"))] Archive,
    /// Bring back an archived session
    #[strum(props(scope = "List", keys = "A", hint = "archived"))] Unarchive,
    /// Remove the session and its history
    #[strum(props(scope = "List", keys = "X", hint = "remove"))] Remove,

    /// Fold or unfold the selected entry
    #[strum(props(scope = "Transcript", keys = "enter space", hint = "fold"))] Fold,
    /// Fold or unfold all entries
    #[strum(props(scope = "Transcript", keys = "z", hint = "fold all"))] FoldAll,
    /// Show the entry's events as they are stored
    #[strum(props(scope = "Transcript", keys = "v", hint = "raw"))] Raw,
    /// Copy the entry to the clipboard
    #[strum(props(scope = "Transcript", keys = "c", hint = "copy"))] Copy,

    /// Allow it
    #[strum(props(scope = "Card", keys = "y", hint = "allow"))] Allow,
    /// Allow it, and save a rule for its like
    #[strum(props(scope = "Card", keys = "A", hint = "always"))] Always,
    /// Allow it, and all that wait and are like it
    #[strum(props(scope = "Card", keys = "*", hint = "allow alike"))] AllowAlike,
    /// Deny it, and all that wait and are like it
    #[strum(props(scope = "Card", keys = "-", hint = "deny alike"))] DenyAlike,
    /// Run it once outside the sandbox
    #[strum(props(scope = "Card", keys = "o", hint = "run outside"))] Outside,
    /// Give the profile the grant that it needs
    #[strum(props(scope = "Card", keys = "+", hint = "grant"))] Grant,
    /// Show the session the path that it needs, and allow it
    #[strum(props(scope = "Card", keys = "v", hint = "show path"))] Mount,
    /// The same for all sessions of its profile, for good
    #[strum(props(scope = "Card", keys = "V", hint = "for good"))] MountForGood,
    /// Deny it
    #[strum(props(scope = "Card", keys = "d", hint = "deny"))] Deny,
    /// Deny it, and tell the agent why
    #[strum(props(scope = "Card", keys = "m", hint = "deny with a message"))] DenyWithMessage,
    /// Answer the agent's question
    #[strum(props(scope = "Card", keys = "enter", hint = "answer"))] Answer,

    /// Go into the file's lines
    #[strum(props(scope = "Review", keys = "enter l right", hint = "lines"))] OpenFile,
    /// Show the next file
    #[strum(props(scope = "Review", keys = "J", hint = "next file"))] NextFile,
    /// Show the previous file
    #[strum(props(scope = "Review", keys = "K", hint = "previous file"))] PreviousFile,
    /// Go to the next change in the file
    #[strum(props(scope = "Review", keys = "} space", hint = "next change"))] NextChange,
    /// Go to the previous change in the file
    #[strum(props(scope = "Review", keys = "{", hint = "previous change"))] PreviousChange,
    /// Show only one turn, or the one before it
    #[strum(props(scope = "Review", keys = "[", hint = "by turn"))] OlderTurn,
    /// Show the next turn, and then the whole session
    #[strum(props(scope = "Review", keys = "]", hint = "next turn"))] NewerTurn,
    /// Switch between unified and side by side
    #[strum(props(scope = "Review", keys = "v", hint = "columns"))] Split,
    /// Open the file in your editor
    #[strum(props(scope = "Review", keys = "e", hint = "edit"))] Editor,
    /// Revert the file
    #[strum(props(scope = "Review", keys = "x", hint = "revert"))] Revert,
    /// Revert the hunk
    #[strum(props(scope = "Review", keys = "X", hint = "revert hunk"))] RevertHunk,
    /// Mark the file as viewed and go on, or take the mark away
    #[strum(props(scope = "Review", keys = "m", hint = "viewed"))] MarkViewed,
    /// Show only what has changed since you viewed it, or all again
    #[strum(props(scope = "Review", keys = "z", hint = "only new"))] Unviewed,
    /// Comment on the line; an empty comment takes one away
    #[strum(props(scope = "Review", keys = "c", hint = "comment"))] Comment,
    /// Send the comments to the agent as its next task
    #[strum(props(scope = "Review", keys = "S", hint = "send comments"))] SendComments,

    /// Go to the next member; h and the left arrow go back
    #[strum(props(scope = "Compare", keys = "l right", hint = "next"))] NextMember,
    /// Review its changes
    #[strum(props(scope = "Compare", keys = "enter", hint = "review"))] ReviewMember,

    /// Show the whole decision
    #[strum(props(scope = "Log", keys = "enter", hint = "open"))] OpenDecision,

    /// Write a rule
    #[strum(props(scope = "Rules", keys = "+", hint = "add"))] AddRule,
    /// Remove the rule
    #[strum(props(scope = "Rules", keys = "x", hint = "remove"))] RemoveRule,
    /// Save this suggested rule, or import this rule of an agent's own
    #[strum(props(scope = "Rules", keys = "enter", hint = "save"))] Import,
    /// Import all such rules
    #[strum(props(scope = "Rules", keys = "I", hint = "import all"))] ImportAll,

    /// Go to the task's session
    #[strum(props(scope = "Queue", keys = "enter", hint = "session"))] GoToSession,
    /// Edit the queued prompt
    #[strum(props(scope = "Queue", keys = "e", hint = "edit"))] Edit,
    /// Cancel the task
    #[strum(props(scope = "Queue", keys = "x", hint = "cancel"))] Cancel,
    /// Queue the ended task again
    #[strum(props(scope = "Queue", keys = "R", hint = "retry"))] Retry,
    /// Move the task ahead
    #[strum(props(scope = "Queue", keys = "K", hint = "earlier"))] Earlier,
    /// Move the task back
    #[strum(props(scope = "Queue", keys = "J", hint = "later"))] Later,
    /// Give the task the next priority
    #[strum(props(scope = "Queue", keys = "!", hint = "priority"))] Priority,
    /// Choose the tasks that it waits for
    #[strum(props(scope = "Queue", keys = "A", hint = "after"))] After,
    /// Go to the schedules
    #[strum(props(scope = "Queue", keys = "S", hint = "schedules"))] Schedules,

    /// Add a schedule
    #[strum(props(scope = "Schedules", keys = "+", hint = "add"))] AddSchedule,
    /// Go to the session of its last run
    #[strum(props(scope = "Schedules", keys = "enter", hint = "last run"))] LastRun,
    /// Pause the schedule, or resume it
    #[strum(props(scope = "Schedules", keys = "space", hint = "pause/resume"))] PauseSchedule,
    /// Edit its prompt
    #[strum(props(scope = "Schedules", keys = "e", hint = "edit"))] EditSchedule,
    /// Change its times
    #[strum(props(scope = "Schedules", keys = "t", hint = "times"))] Reschedule,
    /// Run it now
    #[strum(props(scope = "Schedules", keys = "R", hint = "run now"))] RunSchedule,
    /// Remove the schedule
    #[strum(props(scope = "Schedules", keys = "x", hint = "remove"))] RemoveSchedule,

    /// Go to its session, or to its request
    #[strum(props(scope = "Away", keys = "enter l right", hint = "open"))] OpenNews,

    /// Go into the tab; there, apply or unapply the resource, or edit the file
    #[strum(props(scope = "Profiles", keys = "enter space", hint = "choose"))] Choose,
    /// Open the next tab
    #[strum(props(scope = "Profiles", keys = "]", hint = "next tab"))] NextTab,
    /// Open the previous tab
    #[strum(props(scope = "Profiles", keys = "[", hint = "previous tab"))] PreviousTab,
    /// Edit what the tab shows
    #[strum(props(scope = "Profiles", keys = "e", hint = "edit"))] EditProfile,
    /// Make a profile; in a tab, a file or a resource
    #[strum(props(scope = "Profiles", keys = "+", hint = "add"))] Add,
    /// Edit the library of resources
    #[strum(props(scope = "Profiles", keys = "B", hint = "library"))] Library,
    /// Test the provider
    #[strum(props(scope = "Profiles", keys = "t", hint = "test"))] Test,
    /// List the provider's models
    #[strum(props(scope = "Profiles", keys = "m", hint = "models"))] Models,
    /// Run the agent's own interface, to log in or to work by hand
    #[strum(props(scope = "Profiles", keys = "o", hint = "launch"))] Launch,
    /// Rename the profile
    #[strum(props(scope = "Profiles", keys = "R", hint = "rename"))] RenameProfile,
    /// Copy the profile
    #[strum(props(scope = "Profiles", keys = "c", hint = "copy"))] CopyProfile,
    /// Export the profile
    #[strum(props(scope = "Profiles", keys = "E", hint = "export"))] ExportProfile,
    /// Import a profile
    #[strum(props(scope = "Profiles", keys = "I", hint = "import"))] ImportProfile,
    /// Remove the profile
    #[strum(props(scope = "Profiles", keys = "X", hint = "remove"))] RemoveProfile,

    /// Open the next tab
    #[strum(props(scope = "Memory", keys = "]", hint = "next tab"))] NextMemoryTab,
    /// Open the previous tab
    #[strum(props(scope = "Memory", keys = "[", hint = "previous tab"))] PreviousMemoryTab,
    /// Edit the file, the entry or the proposal
    #[strum(props(scope = "Memory", keys = "e enter", hint = "edit"))] EditMemory,
    /// Show the file's versions
    #[strum(props(scope = "Memory", keys = "v", hint = "history"))] FileHistory,
    /// Add an entry; among the folders, a folder
    #[strum(props(scope = "Memory", keys = "+", hint = "add"))] Remember,
    /// Write an entry that replaces this one
    #[strum(props(scope = "Memory", keys = "S", hint = "supersede"))] Supersede,
    /// Withdraw the entry, or restore it; remove the folder
    #[strum(props(scope = "Memory", keys = "x", hint = "withdraw"))] Forget,
    /// List inactive entries too, or no longer
    #[strum(props(scope = "Memory", keys = "A", hint = "all"))] Inactive,
    /// Accept the proposal
    #[strum(props(scope = "Memory", keys = "y", hint = "accept"))] Accept,
    /// Reject the proposal
    #[strum(props(scope = "Memory", keys = "d", hint = "reject"))] Reject,

    /// Set up a channel
    #[strum(props(scope = "Channels", keys = "c", hint = "add channel"))] AddChannel,
    /// Hear this stranger from now on
    #[strum(props(scope = "Channels", keys = "y", hint = "admit"))] Admit,
    /// Let the sender answer approvals, or no longer
    #[strum(props(scope = "Channels", keys = "A", hint = "may approve"))] Approver,
    /// No longer hear the sender; take a session back from its thread
    #[strum(props(scope = "Channels", keys = "x", hint = "remove"))] Revoke,
    /// Hand the selected session to this thread
    #[strum(props(scope = "Channels", keys = "+", hint = "hand over"))] Hand,
    /// Connect the channel again; go to a thread's session
    #[strum(props(scope = "Channels", keys = "enter", hint = "open"))] OpenChannel,

    /// Save
    #[strum(props(scope = "Editor", keys = "ctrl-s", hint = "save"))] Save,
    /// Undo the last change
    #[strum(props(scope = "Editor", keys = "ctrl-z", hint = "undo"))] UndoEdit,
    /// Bring back what was undone
    #[strum(props(scope = "Editor", keys = "ctrl-r", hint = "redo"))] RedoEdit,
    /// Find a text
    #[strum(props(scope = "Editor", keys = "ctrl-f", hint = "find"))] FindText,
    /// Go to the next match
    #[strum(props(scope = "Editor", keys = "ctrl-g f3", hint = "next"))] NextMatch,
    /// Go to the previous match
    #[strum(props(scope = "Editor", keys = "alt-g shift-f3", hint = "previous"))] PreviousMatch,
    /// Go on in your own editor
    #[strum(props(scope = "Editor", keys = "ctrl-o", hint = "$EDITOR"))] OwnEditor,
    /// Show the file's versions
    #[strum(props(scope = "Editor", keys = "ctrl-t", hint = "history"))] Versions,

    /// The prefix; pressed twice, it reaches the program
    #[strum(props(scope = "Terminal", keys = "ctrl-b ctrl-g", hint = "panes"))] Prefix,

    /// Open a shell in a new window
    #[strum(props(scope = "Prefix", keys = "c", hint = "window"))] NewWindow,
    /// Open a shell to the right
    #[strum(props(scope = "Prefix", keys = "% |", hint = "split"))] SplitRight,
    /// Open a shell below
    #[strum(props(scope = "Prefix", keys = "\" hyphen", hint = "split down"))] SplitDown,
    /// Open a session, its sandbox, or an agent's own interface
    #[strum(props(scope = "Prefix", keys = "e", hint = "open"))] OpenPane,
    /// Go to the pane on the left
    #[strum(props(scope = "Prefix", keys = "left", hint = "left"))] PaneLeft,
    /// Go to the pane on the right
    #[strum(props(scope = "Prefix", keys = "right", hint = "right"))] PaneRight,
    /// Go to the pane above
    #[strum(props(scope = "Prefix", keys = "up", hint = "up"))] PaneUp,
    /// Go to the pane below
    #[strum(props(scope = "Prefix", keys = "down", hint = "down"))] PaneDown,
    /// Go to the next pane
    #[strum(props(scope = "Prefix", keys = "o", hint = "next pane"))] OtherPane,
    /// Go back to the last pane
    #[strum(props(scope = "Prefix", keys = "; l", hint = "last pane"))] LastPane,
    /// Go to the next window
    #[strum(props(scope = "Prefix", keys = "n", hint = "next window"))] NextWindow,
    /// Go to the previous window
    #[strum(props(scope = "Prefix", keys = "p", hint = "previous window"))] PreviousWindow,
    /// Move the divider left; it repeats without the prefix
    #[strum(props(scope = "Prefix", keys = "ctrl-left alt-left", hint = "resize"))] GrowLeft,
    /// Move it right
    #[strum(props(scope = "Prefix", keys = "ctrl-right alt-right", hint = "resize"))] GrowRight,
    /// Move it up
    #[strum(props(scope = "Prefix", keys = "ctrl-up alt-up", hint = "resize"))] GrowUp,
    /// Move it down
    #[strum(props(scope = "Prefix", keys = "ctrl-down alt-down", hint = "resize"))] GrowDown,
    /// Let the pane fill the window, or no longer
    #[strum(props(scope = "Prefix", keys = "z", hint = "zoom"))] Zoom,
    /// Swap it with the previous pane
    #[strum(props(scope = "Prefix", keys = "{", hint = "swap"))] SwapPrevious,
    /// Swap it with the next pane
    #[strum(props(scope = "Prefix", keys = "}", hint = "swap"))] SwapNext,
    /// Take the next preset layout
    #[strum(props(scope = "Prefix", keys = "space", hint = "layout"))] NextLayout,
    /// Move it into a window of its own
    #[strum(props(scope = "Prefix", keys = "!", hint = "break out"))] BreakPane,
    /// Type into all terminals of the window, or no longer
    #[strum(props(scope = "Prefix", keys = "S", hint = "sync"))] Sync,
    /// Name the window
    #[strum(props(scope = "Prefix", keys = ",", hint = "rename"))] RenameWindow,
    /// Move through the terminal's history
    #[strum(props(scope = "Prefix", keys = "[ pageup", hint = "history"))] History,
    /// Paste what you copied last
    #[strum(props(scope = "Prefix", keys = "]", hint = "paste"))] Paste,
    /// See what an agent's pane wants to copy, and allow that
    #[strum(props(scope = "Prefix", keys = "y", hint = "allow copy"))] AllowCopy,
    /// Close the pane
    #[strum(props(scope = "Prefix", keys = "x", hint = "close"))] ClosePane,
    /// Close the window
    #[strum(props(scope = "Prefix", keys = "&", hint = "close window"))] CloseWindow,
    /// Show the sessions
    #[strum(props(scope = "Prefix", keys = "s", hint = "sessions"))] Leaving,
    /// Close the cockpit; all goes on
    #[strum(props(scope = "Prefix", keys = "d", hint = "detach"))] Detach,

    /// Move left
    #[strum(props(scope = "History", keys = "h left", hint = "left"))] Left,
    /// Move right
    #[strum(props(scope = "History", keys = "l right", hint = "right"))] Right,
    /// Go to the next word
    #[strum(props(scope = "History", keys = "w", hint = "word"))] NextWord,
    /// Go to the previous word
    #[strum(props(scope = "History", keys = "b", hint = "back a word"))] PreviousWord,
    /// Go to the start of the line
    #[strum(props(scope = "History", keys = "0", hint = "start"))] LineStart,
    /// Go to the end of the line
    #[strum(props(scope = "History", keys = "$", hint = "end"))] LineEnd,
    /// Begin or drop a selection
    #[strum(props(scope = "History", keys = "v space", hint = "select"))] Select,
    /// The same, by whole lines
    #[strum(props(scope = "History", keys = "V", hint = "lines"))] SelectLines,
    /// Copy the selection, or else the line, and leave
    #[strum(props(scope = "History", keys = "y enter", hint = "copy"))] Take,
    /// Find a text above
    #[strum(props(scope = "History", keys = "/ ?", hint = "find"))] Find,
    /// Find it further above
    #[strum(props(scope = "History", keys = "n", hint = "again"))] FindAgain,
    /// Find it below
    #[strum(props(scope = "History", keys = "N", hint = "below"))] FindBelow,

    /// Go to the member's pane
    #[strum(props(scope = "Team", keys = "enter", hint = "go to"))] GoToMember,
    /// Stop the whole team
    #[strum(props(scope = "Team", keys = "S", hint = "stop all"))] StopTeam,
    /// Resume the whole team
    #[strum(props(scope = "Team", keys = "R", hint = "resume all"))] ResumeTeam,
    /// List the latest messages
    #[strum(props(scope = "Team", keys = "m", hint = "messages"))] TeamMessages,

    /// Send; while the agent works, queue
    #[strum(props(scope = "Text", keys = "enter", hint = "send"))] Send,
    /// Send into the running turn; in a file, save
    #[strum(props(scope = "Text", keys = "ctrl-s", hint = "steer"))] Steer,
    /// Start a new line
    #[strum(props(scope = "Text", keys = "ctrl-j alt-enter shift-enter", hint = "new line"))] Newline,
    /// Complete a /command, an @file or a path
    #[strum(props(scope = "Text", keys = "tab", hint = "complete"))] Complete,
    /// Attach an image
    #[strum(props(scope = "Text", keys = "ctrl-o", hint = "image"))] Attach,
    /// Empty the field, and drop its images
    #[strum(props(scope = "Text", keys = "ctrl-u", hint = "clear"))] Clear,
    /// Undo the last change
    #[strum(props(scope = "Text", keys = "ctrl-z", hint = "undo"))] Undo,
    /// Leave; a draft is kept
    #[strum(props(scope = "Text", keys = "esc ctrl-c", hint = "back"))] Leave,
}

impl Scope {
    /// A key that is not bound here is typed.
    pub fn takes_text(self) -> bool {
        matches!(self, Self::Text | Self::Editor | Self::Terminal)
    }
}

impl TryFrom<String> for Command {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse().map_err(|_| format!("there is no command {name:?}; `pilothouse keys` lists them"))
    }
}

impl Command {
    pub fn scope(self) -> Scope {
        self.property("scope").parse().expect("the table names a scope")
    }

    pub fn hint(self) -> &'static str {
        self.property("hint")
    }

    pub fn description(self) -> &'static str {
        self.get_documentation().expect("every command is described")
    }

    pub(super) fn default_keys(self) -> impl Iterator<Item = Key> {
        self.property("keys").split(' ').map(|key| key.parse().expect("the table names keys"))
    }

    fn property(self, name: &str) -> &'static str {
        self.get_str(name).expect("every command has every property")
    }
}
