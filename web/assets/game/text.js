// Every word on and beside the board, in English and Chinese.

import { store, stored } from "./storage.js";

const english = {
  name: "English",
  language: "Language",
  loading: "Loading…",
  colours: { red: "Red", white: "White", black: "Black" },
  pieces: {
    xiangqi: { k: "general", a: "advisor", b: "elephant", n: "horse", r: "chariot", c: "cannon", p: "soldier" },
    chess: { k: "King", q: "Queen", r: "Rook", b: "Bishop", n: "Knight", p: "Pawn" },
  },
  board: "The board",
  boardKeys: "The board. The arrow keys go from square to square, and Enter picks a piece up or puts it down.",

  moves: "Moves",
  noMoves: "No moves yet.",
  notation: "Notation",
  notations: {},
  usualNotation: null,
  repeated: "Marked moves went twice round to the last position.",
  first: "The start (Home)",
  back: "Back (left arrow)",
  forward: "Forward (right arrow)",
  last: "The end (End)",
  flip: "Flip",

  you: "You",
  human: "Human",
  opponent: "Opponent",
  level: "Difficulty",
  levels: {
    beginner: "Beginner",
    casual: "Casual",
    "second-best": "Second-best move",
    normal: "Normal",
    hard: "Hard",
    expert: "Expert",
  },
  seat: (opponent, level) => `${opponent}, ${level.toLowerCase()}`,
  side: "You play",
  absent: (name) => `This game was against ${name}, which is not available now.`,

  yourMove: "Your move",
  inCheck: "Your move: you are in check",
  thinking: "Thinking…",
  opponentsMove: "Your opponent is to move",
  earlier: "This is an earlier position",
  failed: (cause) => `That did not work: ${cause}`,
  notAGame: (cause) => `This address holds no game: ${cause}`,
  resigned: (winner, loser) => `${winner} wins: ${loser} resigned`,
  // The rules word an ending in English themselves, as they do for the terminal.
  conclusion: (view) => view.conclusion,

  goOn: "Go on",
  tryAgain: "Try again",
  backToGame: "Back to the game",
  undo: "Undo",
  hint: "Hint",
  resign: "Resign",
  newGame: "New game",
  pgn: "Download PGN",
  cancel: "Cancel",
  keepGame: "Go on from here",
  askNewGame: "Leave this game and start a new one?",
  askResign: "Resign this game?",
  askSide: "Change sides in the middle of this game?",
  askOpponent: "Change the opponent in the middle of this game?",
  askPromotion: "Promote the pawn to",

  analysis: "Analysis",
  analyst: "Model",
  off: "Off",
  played: (name) => `${name} (played)`,
  showChances: "Show the model's chances",
  analysing: "Analysing…",
  gameOver: "The game is over here.",
  noChances: "This model does not estimate who will win.",
  chances: (first, firstWins, draw, second, secondWins) =>
    `${first} wins ${firstWins}, draw ${draw}, ${second} wins ${secondWins}`,
};

const CHINESE_ENDINGS = {
  checkmate: "将死",
  stalemate: "无子可动",
  repetition: "同一局面出现三次",
  "perpetual-check": "对方长将",
  "perpetual-chase": "对方长捉",
  "sixty-move": "六十回合未吃子",
  "fifty-move": "五十回合未吃子也未动兵",
  "insufficient-material": "子力不足以将死",
  "max-plies": "达到步数上限",
  "illegal-move": "对方着法违规",
  "time-forfeit": "超时",
  "adjudicated-win": "裁定",
  "adjudicated-draw": "裁定",
};

const chinese = {
  name: "中文",
  language: "语言",
  loading: "加载中…",
  colours: { red: "红方", white: "白方", black: "黑方" },
  pieces: {
    xiangqi: { k: "将", a: "士", b: "象", n: "马", r: "车", c: "炮", p: "兵" },
    chess: { k: "王", q: "后", r: "车", b: "象", n: "马", p: "兵" },
  },
  board: "棋盘",
  boardKeys: "棋盘。用方向键选择位置，按回车键拿起或放下棋子。",

  moves: "着法",
  noMoves: "还没有着法。",
  notation: "记谱法",
  notations: { Chinese: "中文" },
  usualNotation: "Chinese",
  repeated: "标出的着法循环两次，回到了最后的局面。",
  first: "开局（Home）",
  back: "上一步（左方向键）",
  forward: "下一步（右方向键）",
  last: "终局（End）",
  flip: "翻转",

  you: "你",
  human: "玩家",
  opponent: "对手",
  level: "难度",
  levels: { beginner: "入门", casual: "休闲", "second-best": "次佳着法", normal: "普通", hard: "困难", expert: "专家" },
  seat: (opponent, level) => `${opponent}（${level}）`,
  side: "你执",
  absent: (name) => `这盘棋的对手 ${name} 现在不可用。`,

  yourMove: "轮到你走",
  inCheck: "轮到你走：你被将军了",
  thinking: "思考中…",
  opponentsMove: "轮到对手走",
  earlier: "这是之前的局面",
  failed: (cause) => `操作失败：${cause}`,
  notAGame: (cause) => `这个网址里没有有效的棋局：${cause}`,
  resigned: (winner, loser) => `${winner}胜：${loser}认输`,
  conclusion(view, winner) {
    const result = winner ? `${winner}胜` : "和棋";
    return CHINESE_ENDINGS[view.ending] ? `${result}：${CHINESE_ENDINGS[view.ending]}` : result;
  },

  goOn: "继续",
  tryAgain: "重试",
  backToGame: "回到对局",
  undo: "悔棋",
  hint: "提示",
  resign: "认输",
  newGame: "新对局",
  pgn: "下载 PGN",
  cancel: "取消",
  keepGame: "从这里继续",
  askNewGame: "放弃这盘棋，开始新对局吗？",
  askResign: "确定认输吗？",
  askSide: "对局还没结束，要换边吗？",
  askOpponent: "对局还没结束，要更换对手吗？",
  askPromotion: "把兵升变为",

  analysis: "分析",
  analyst: "模型",
  off: "关闭",
  played: (name) => `${name}（本局棋手）`,
  showChances: "显示模型估计的胜率",
  analysing: "分析中…",
  gameOver: "对局到此结束。",
  noChances: "这个模型不估计胜率。",
  chances: (first, firstWins, draw, second, secondWins) =>
    `${first}胜 ${firstWins}，和棋 ${draw}，${second}胜 ${secondWins}`,
};

export const languages = { en: english, zh: chinese };

const preferred = [stored("language"), ...navigator.languages.map((tag) => tag.split("-")[0])];
export const language = preferred.find((code) => Object.hasOwn(languages, code)) ?? "en";
export const text = languages[language];

/** Loads the page again in that language. The game is in the address, so it stays. */
export function setLanguage(code) {
  store("language", code);
  location.reload();
}
